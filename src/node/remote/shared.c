#include "node/remote/shared.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/fiber.h"
#include "base/parallel.h"
#include "node/storage/artifacts.h"

/* `path` is a plain file, or the folder of a bundle. */
static int add_contents(struct archive *archive, const char *path, struct error *err)
{
	auto_fd int bundle = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (bundle < 0)
		return archive_add_file(archive, AT_FDCWD, path, archive->name, err);
	scoped(strings) names = { 0 };
	if (folder_list(bundle, ".", &names, err) < 0)
		return -1;
	for (size_t i = 0; i < names.count; i++)
		if (archive_add_file(archive, bundle, names.items[i], names.items[i], err) < 0)
			return -1;
	return 0;
}

static int upload(struct transfers *transfers, const char *name, const char *path,
		  struct error *err)
{
	if (!file_exists(AT_FDCWD, path))
		return error_set(err, ERR_PRECONDITION, "%s is neither here nor in the bucket",
				 name);
	scoped(archive) archive = archive_named(name);
	if (add_contents(&archive, path, err) < 0)
		return -1;
	return archive_put(transfers->archives, &archive, err);
}

static int look_up(struct transfers *transfers, const char *name, enum if_stored if_stored,
		   bool *is_stored, struct error *err)
{
	scoped(archive) archive = archive_named(name);
	int found;
	if (if_stored == IF_STORED_RENEW)
		found = archive_renew(transfers->archives, &archive, err);
	else
		found = archive_exists(transfers->archives, name, err);
	if (found < 0)
		return -1;
	*is_stored = found;
	return 0;
}

static int put_shared(struct transfers *transfers, const char *name, const char *path,
		      enum if_stored if_stored, struct error *err)
{
	/* Every suspend comes by here, so the first look is made without the lock. */
	bool is_stored;
	if (look_up(transfers, name, if_stored, &is_stored, err) < 0)
		return -1;
	if (is_stored)
		return 0;

	scoped(transfer_lock) lock = { 0 };
	if (transfer_lock_take(&lock, transfers, name, err) < 0)
		return -1;
	if (look_up(transfers, name, IF_STORED_RENEW, &is_stored, err) < 0)
		return -1;
	if (is_stored)
		return 0;
	return upload(transfers, name, path, err);
}

struct upload_queue {
	struct transfers *transfers;
	const struct strings *names;
	const char *folder;
	enum if_stored if_stored;
	size_t next;
};

static int put_next(void *context, struct error *err)
{
	struct upload_queue *queue = context;
	if (queue->next == queue->names->count)
		return 0;
	const char *name = queue->names->items[queue->next++];
	struct path path = path_of("%s/%s", queue->folder, name);
	if (digest_valid(name))
		path = artifact_path(name);
	if (put_shared(queue->transfers, name, path.text, queue->if_stored, err) < 0)
		return -1;
	return 1;
}

int shared_put_all(struct transfers *transfers, const struct strings *names, const char *folder,
		   enum if_stored if_stored, struct error *err)
{
	struct upload_queue queue = { transfers, names, folder, if_stored };
	return parallel_run(names->count, put_next, &queue, err);
}

int shared_mark_image(const char *digest, struct error *err)
{
	if (folder_ensure(AT_FDCWD, IMAGE_MARKS, 0700, err) < 0)
		return -1;
	struct path mark = path_of(IMAGE_MARKS "/%s", digest);
	if (mknod(mark.text, S_IFREG | 0600, 0) < 0 && errno != EEXIST)
		return error_sys(err, "mark the image");
	return 0;
}

int shared_put_image(struct transfers *transfers, const char *digest, struct error *err)
{
	if (put_shared(transfers, digest, artifact_path(digest).text, IF_STORED_RENEW, err) < 0)
		return -1;
	return shared_mark_image(digest, err);
}

static int sync_artifacts(void *unused, struct error *err)
{
	return file_sync(AT_FDCWD, ARTIFACTS, err);
}

static int move_among_artifacts(const struct bucket_download *download, const char *digest,
				struct error *err)
{
	if (folder_ensure(AT_FDCWD, ARTIFACTS, 0700, err) < 0)
		return -1;
	/* The archive of a plain artifact has one file, of its own name. Any other is a bundle. */
	struct path from = files_path(&download->files, digest);
	if (!files_have(&download->files, digest)) {
		from = path_of("%s", download->files.folder);
		if (fchmod(download->dir, 0755) < 0)
			return error_sys(err, "store %s", digest);
	}
	/* What an import or a build has put there meanwhile has the same contents. */
	struct path to = artifact_path(digest);
	if (renameat2(AT_FDCWD, from.text, AT_FDCWD, to.text, RENAME_NOREPLACE) < 0 &&
	    errno != EEXIST)
		return error_sys(err, "store %s", digest);
	return fiber_offload(sync_artifacts, NULL, err);
}

bool shared_has_artifact(const char *digest)
{
	return digest_valid(digest) && artifact_exists(digest);
}

int shared_get_artifact(struct transfers *transfers, const char *digest, bool is_image,
			struct error *err)
{
	if (shared_has_artifact(digest))
		return 0;
	scoped(transfer_lock) lock = { 0 };
	bool bucket_has_failed = transfer_lock_take(&lock, transfers, digest, err) < 0;
	if (shared_has_artifact(digest))
		return 0; /* another call has downloaded it meanwhile */
	if (bucket_has_failed)
		return -1;

	scoped(bucket_download) download = bucket_download_of(transfers, digest);
	if (bucket_download_begin(&download, err) < 0)
		return -1;
	if (bucket_download_finish(&download, err) < 0)
		return -1;
	if (is_image && shared_mark_image(digest, err) < 0)
		return -1;
	return move_among_artifacts(&download, digest, err);
}

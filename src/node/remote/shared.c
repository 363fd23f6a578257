#include "node/remote/shared.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/fiber.h"
#include "base/parallel.h"
#include "node/remote/unchanged.h"
#include "node/storage/artifacts.h"

#define DOWNLOAD_STEPS_MAX 8192 /* two for each base of an image */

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

struct shared_file {
	const char *name;
	struct path path;
	const char *base; /* an image that is both here and in the bucket, or NULL */
};

static int upload(struct transfers *transfers, const struct shared_file *file, struct error *err)
{
	if (!file_exists(AT_FDCWD, file->path.text))
		return error_set(err, ERR_PRECONDITION, "%s is neither here nor in the bucket",
				 file->name);
	scoped(archive) archive = archive_named(file->name);
	if (add_contents(&archive, file->path.text, err) < 0)
		return -1;
	if (file->base && archive_set_base(&archive, &archive.files[0],
					   artifact_path(file->base).text, file->base, err) < 0)
		return -1;
	archive_find_unchanged(&archive);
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

static int put_unless_stored(struct transfers *transfers, const struct shared_file *file,
			     struct error *err)
{
	scoped(transfer_lock) lock = { 0 };
	if (transfer_lock_take(&lock, transfers, file->name, err) < 0)
		return -1;
	bool is_stored;
	if (look_up(transfers, file->name, IF_STORED_RENEW, &is_stored, err) < 0)
		return -1;
	return is_stored ? 0 : upload(transfers, file, err);
}

static int put_shared(struct transfers *transfers, const struct shared_file *file,
		      enum if_stored if_stored, struct error *err)
{
	/* Every suspend comes by here, so the first look is made without the lock. */
	bool is_stored;
	if (look_up(transfers, file->name, if_stored, &is_stored, err) < 0)
		return -1;
	return is_stored ? 0 : put_unless_stored(transfers, file, err);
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
	struct shared_file file = { name, path_of("%s/%s", queue->folder, name) };
	if (digest_valid(name))
		file.path = artifact_path(name);
	if (put_shared(queue->transfers, &file, queue->if_stored, err) < 0)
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

/* Counts the images from the start of the lineage that have to go up. The one after them, if it is
 * here, is in the bucket already. */
static int count_missing(struct transfers *transfers, const struct strings *lineage, size_t *count,
			 struct error *err)
{
	for (*count = 0; *count < lineage->count; ++*count) {
		const char *digest = lineage->items[*count];
		bool is_stored;
		if (*count && !shared_has_artifact(digest))
			break;
		if (look_up(transfers, digest, IF_STORED_RENEW, &is_stored, err) < 0)
			return -1;
		if (is_stored)
			break;
	}
	return 0;
}

/* Each image goes up as its differences from its base, so images with a common one share it. */
int shared_put_image(struct transfers *transfers, const struct strings *lineage, struct error *err)
{
	size_t missing;
	if (count_missing(transfers, lineage, &missing, err) < 0)
		return -1;
	for (size_t left = missing; left > 0; left--) {
		const char *digest = lineage->items[left - 1];
		bool has_base = left < lineage->count && shared_has_artifact(lineage->items[left]);
		const struct shared_file image = { digest, artifact_path(digest),
						   has_base ? lineage->items[left] : NULL };
		if (put_unless_stored(transfers, &image, err) < 0)
			return -1;
	}
	return shared_mark_image(lineage->items[0], err);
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

/* Sets `lacking` instead, if the artifact is stored as its differences from one that is not here.
 */
static int download_artifact(struct transfers *transfers, const char *digest, bool is_image,
			     struct digest *lacking, struct error *err)
{
	scoped(transfer_lock) lock = { 0 };
	bool bucket_has_failed = transfer_lock_take(&lock, transfers, digest, err) < 0;
	if (shared_has_artifact(digest))
		return 0; /* another call has downloaded it meanwhile */
	if (bucket_has_failed)
		return -1;

	scoped(bucket_download) download = bucket_download_of(transfers, digest);
	if (bucket_download_begin(&download, err) < 0)
		return -1;
	const struct archive_file *file = archive_find_file(&download.archive, digest);
	const char *base = file ? file->base : "";
	if (*base && !digest_valid(base))
		return archive_fail(digest, &archive_damaged, err);
	if (*base && linkat(AT_FDCWD, artifact_path(base).text, download.dir, base, 0) < 0) {
		text_copy(lacking->hex, base);
		return errno == ENOENT ? 0 : error_sys(err, "link %s", base);
	}
	if (bucket_download_finish(&download, err) < 0)
		return -1;
	if (is_image && shared_mark_image(digest, err) < 0)
		return -1;
	return move_among_artifacts(&download, digest, err);
}

/* The bases become images here too, so that those which have one in common share its blocks. */
int shared_get_artifact(struct transfers *transfers, const char *digest, bool is_image,
			struct error *err)
{
	transfers_note_use(transfers, digest);
	if (shared_has_artifact(digest))
		return 0;
	scoped(strings) wanted = { 0 }; /* each is the base of the one before */
	strings_add(&wanted, "%s", digest);
	for (size_t steps = 0; wanted.count; steps++) {
		if (steps == DOWNLOAD_STEPS_MAX)
			return archive_fail(digest, &archive_damaged, err);
		struct digest lacking = { "" };
		if (download_artifact(transfers, wanted.items[wanted.count - 1], is_image, &lacking,
				      err) < 0)
			return -1;
		if (lacking.hex[0]) {
			strings_add(&wanted, "%s", lacking.hex);
			continue;
		}
		wanted.count--;
		free(take(wanted.items[wanted.count]));
	}
	return 0;
}

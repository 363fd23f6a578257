/* The archives that many folders need, and that are put once: artifacts and bases. */
#include <stdio.h>
#include <sys/stat.h>

#include "base/parallel.h"
#include "node/machine/template_cache.h"
#include "node/remote/remote_private.h"
#include "node/storage/artifacts.h"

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

static int put_shared(struct remote_store *remote_store, const char *name, const char *path,
		      bool renews, struct error *err)
{
	scoped(archive) stored = archive_named(name), own = archive_named(name);
	scoped(turn) turn = { remote_store };
	/* Every suspend comes by here, and only an upload is worth waiting for. */
	int found = renews ? archive_renew(remote_store->archives, &stored, err)
			   : archive_exists(remote_store->archives, name, err);
	if (found)
		return lesser(found, 0);
	archive_clear(&stored);
	found = turn_take(&turn, name, err) < 0
			? -1
			: archive_renew(remote_store->archives, &stored, err);
	if (found)
		return lesser(found, 0);
	if (!file_exists(AT_FDCWD, path))
		return error_set(err, ERR_PRECONDITION, "%s is neither here nor in the bucket",
				 name);
	if (add_contents(&own, path, err) < 0)
		return -1;
	return archive_put(remote_store->archives, &own, err);
}

struct ticker {
	struct remote_store *remote_store;
	const struct strings *names;
	const char *folder;
	bool renews;
	size_t next;
};

static int put_next(void *context, struct error *err)
{
	struct ticker *round = context;
	if (round->next == round->names->count)
		return 0;
	const char *name = round->names->items[round->next++];
	struct path path =
		digest_valid(name) ? artifact_path(name) : path_of("%s/%s", round->folder, name);
	if (put_shared(round->remote_store, name, path.text, round->renews, err) < 0)
		return -1;
	return 1;
}

int shared_put_all(struct remote_store *remote_store, const struct strings *names,
		   const char *folder, bool renews, struct error *err)
{
	return parallel_run(names->count, put_next,
			    &(struct ticker){ remote_store, names, folder, renews }, err);
}

static int mark_image(const char *digest, struct error *err)
{
	if (folder_ensure(AT_FDCWD, IMAGE_MARKS, 0700, err) < 0)
		return -1;
	if (mknod(path_of(IMAGE_MARKS "/%s", digest).text, S_IFREG | 0600, 0) < 0 &&
	    errno != EEXIST)
		return error_sys(err, "mark the image");
	return 0;
}

static int check_digest(const char *digest, struct error *err)
{
	if (!digest_valid(digest))
		return error_set(err, ERR_INVALID, "an image has a bad digest");
	return 0;
}

int remote_store_put_image(struct remote_store *remote_store, const char *digest, struct error *err)
{
	if (check_digest(digest, err) < 0 ||
	    put_shared(remote_store, digest, artifact_path(digest).text, true, err) < 0 ||
	    mark_image(digest, err) < 0)
		return error_wrap(err, "put the image in the bucket");
	return 0;
}

static int land(struct remote_store *remote_store, struct archive *archive, struct landing *landing,
		struct error *err)
{
	if (archive_read_index(remote_store->archives, archive, err) < 0 ||
	    landing_open(landing, err) < 0)
		return -1;
	return landing_fill(landing, remote_store, archive, err);
}

static int sync_artifacts(void *unused, struct error *err)
{
	return file_sync(AT_FDCWD, ARTIFACTS, err);
}

/* What an import or a build has put there meanwhile is the same. */
static int move_in(const struct landing *landing, const char *digest, struct error *err)
{
	bool is_bundle = !files_have(&landing->files, digest);
	struct path from = is_bundle ? path_of("%s", landing->files.folder)
				     : files_path(&landing->files, digest);
	if (folder_ensure(AT_FDCWD, ARTIFACTS, 0700, err) < 0)
		return -1;
	if ((is_bundle && fchmod(landing->dir, 0755) < 0) ||
	    (renameat2(AT_FDCWD, from.text, AT_FDCWD, artifact_path(digest).text,
		       RENAME_NOREPLACE) < 0 &&
	     errno != EEXIST))
		return error_sys(err, "store %s", digest);
	return fiber_offload(sync_artifacts, NULL, err);
}

bool remote_store_has_image(const char *digest)
{
	return digest_valid(digest) && file_exists(AT_FDCWD, artifact_path(digest).text);
}

int shared_get_artifact(struct remote_store *remote_store, const char *digest, bool is_image,
			struct error *err)
{
	if (remote_store_has_image(digest))
		return 0;
	scoped(turn) turn = { remote_store };
	int waited = turn_take(&turn, digest, err);
	if (remote_store_has_image(digest))
		return 0;
	if (waited < 0)
		return -1;
	scoped(landing) landing = landing_new();
	scoped(archive) archive = archive_named(digest);
	if (land(remote_store, &archive, &landing, err) < 0 ||
	    (is_image && mark_image(digest, err) < 0))
		return -1;
	return move_in(&landing, digest, err);
}

int remote_store_get_image(struct remote_store *remote_store, const char *digest, struct error *err)
{
	if (check_digest(digest, err) < 0 ||
	    shared_get_artifact(remote_store, digest, true, err) < 0)
		return error_wrap(err, "get the image from the bucket");
	return 0;
}

static bool link_base(const char *name, const char *from, const char *to)
{
	return link(path_of("%s/%s", from, name).text, path_of("%s/%s", to, name).text) == 0 ||
	       errno == EEXIST;
}

/* If this fails, the base is only fetched again. */
static void remember_base(const char *name, const char *folder)
{
	if (folder_ensure(AT_FDCWD, BASES, 0700, &(struct error){ 0 }) == 0)
		link_base(name, folder, BASES);
}

void shared_forget_base(const char *name)
{
	unlink(path_of(BASES "/%s", name).text);
}

int shared_get_base(struct remote_store *remote_store, const char *name, const char *folder,
		    struct error *err)
{
	if (link_base(name, BASES, folder))
		return 0;
	scoped(turn) turn = { remote_store };
	if (turn_take(&turn, name, err) < 0)
		return -1;
	if (link_base(name, BASES, folder))
		return 0;
	scoped(landing) landing = landing_new();
	scoped(archive) archive = archive_named(name);
	if (land(remote_store, &archive, &landing, err) < 0)
		return -1;
	if (!link_base(name, landing.files.folder, folder))
		return error_sys(err, "link %s", name);
	remember_base(name, folder);
	return 0;
}

/* It never waits, so the template is neither replaced nor named by another call meanwhile. */
static bool borrow_template(const struct machine_files *files, struct id *name)
{
	struct path template = template_cache_folder(&files->manifest);
	if (!folder_find_base(template.text, name)) {
		*name = id_new(BASE_PREFIX);
		if (link(path_of("%s/" VM_MEMORY, template.text).text,
			 path_of("%s/%s", template.text, name->text).text) < 0)
			return false;
	}
	return link_base(name->text, template.text, files->folder);
}

bool shared_choose_base(const struct machine_files *files, struct id *name)
{
	if (!folder_find_base(files->folder, name) && !borrow_template(files, name))
		return false;
	remember_base(name->text, files->folder);
	return true;
}

int shared_drop_unused_bases(struct error *err)
{
	scoped(strings) names = { 0 };
	if (folder_list(AT_FDCWD, BASES, &names, err) < 0)
		return err->errnum == ENOENT ? 0 : -1;
	for (size_t i = 0; i < names.count; i++) {
		struct stat status;
		if (lstat(path_of(BASES "/%s", names.items[i]).text, &status) == 0 &&
		    status.st_nlink == 1)
			shared_forget_base(names.items[i]);
	}
	return 0;
}

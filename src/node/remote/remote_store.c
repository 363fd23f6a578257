#include "node/remote/remote_store.h"

#include <errno.h>

#include "base/alloc.h"
#include "base/fiber.h"
#include "node/remote/bases.h"
#include "node/remote/folders.h"
#include "node/remote/shared.h"
#include "node/storage/snapshot_files.h"
#include "node/storage/spare_marks.h"

struct remote_store {
	struct transfers transfers;
};

struct remote_store *remote_store_open(struct blobs *blobs, struct bytes master_key)
{
	struct remote_store *store = xzalloc(sizeof(*store));
	store->transfers.blobs = blobs;
	store->transfers.archives = archives_open(blobs, master_key);
	return store;
}

void remote_store_free(struct remote_store *store)
{
	if (store)
		archives_free(store->transfers.archives);
	free(store);
}

void remote_store_keep_free(struct remote_store *store, uint64_t disk_reserve_mib)
{
	store->transfers.disk_reserve_mib = disk_reserve_mib;
}

int remote_store_note_image(const char *digest, struct error *err)
{
	return shared_mark_image(digest, err);
}

bool remote_store_has_image(const char *digest)
{
	return shared_has_artifact(digest);
}

bool remote_store_has_snapshot(const char *id)
{
	return folders_have_snapshot(id);
}

int remote_store_put_image(struct remote_store *store, const char *digest, struct error *err)
{
	if (!digest_valid(digest))
		return error_set(err, ERR_INVALID,
				 "put the image in the bucket: an image has a bad digest");
	if (shared_put_image(&store->transfers, digest, err) < 0)
		return error_wrap(err, "put the image in the bucket");
	return 0;
}

int remote_store_get_image(struct remote_store *store, const char *digest, struct error *err)
{
	if (!digest_valid(digest))
		return error_set(err, ERR_INVALID,
				 "get the image from the bucket: an image has a bad digest");
	if (shared_get_artifact(&store->transfers, digest, true, err) < 0)
		return error_wrap(err, "get the image from the bucket");
	return 0;
}

int remote_store_put_snapshot(struct remote_store *store, const char *id, struct error *err)
{
	if (folders_put_snapshot(&store->transfers, id, err) < 0)
		return error_wrap(err, "put %s in the bucket", id);
	return 0;
}

int remote_store_get_snapshot(struct remote_store *store, const char *id, struct error *err)
{
	if (folders_get_snapshot(&store->transfers, id, err) < 0)
		return error_wrap(err, "get %s from the bucket", id);
	return 0;
}

int remote_store_put_machine(struct remote_store *store, const char *sandbox_id, struct id *archive,
			     struct error *err)
{
	if (folders_put_machine(&store->transfers, sandbox_id, archive, err) < 0)
		return error_wrap(err, "put %s in the bucket", sandbox_id);
	return 0;
}

int remote_store_get_machine(struct remote_store *store, const char *sandbox_id,
			     const char *archive, struct error *err)
{
	if (folders_get_machine(&store->transfers, sandbox_id, archive, err) < 0)
		return error_wrap(err, "get %s from the bucket", sandbox_id);
	return 0;
}

static int list_if_there(const char *folder, struct strings *names, struct error *err)
{
	if (folder_list(AT_FDCWD, folder, names, err) < 0 && err->errnum != ENOENT)
		return -1;
	strings_sort(names);
	return 0;
}

/* Half of a snapshot counts too, since it still has to be dropped. */
static bool is_snapshot(const char *id)
{
	return id_valid(id, SNAPSHOT_PREFIX);
}

/* A pool marks a spare before it makes the folder, and unmarks it after the folder has gone. */
static bool is_sandbox(const char *id)
{
	if (!id_valid(id, SANDBOX_PREFIX) || spare_is_marked(id))
		return false;
	return file_exists(AT_FDCWD, files_of(id).folder);
}

static int list_chosen(const char *folder, bool (*is_chosen)(const char *), struct strings *chosen,
		       struct error *err)
{
	scoped(strings) names = { 0 };
	if (list_if_there(folder, &names, err) < 0)
		return -1;
	for (size_t i = 0; i < names.count; i++)
		if (is_chosen(names.items[i]))
			strings_add(chosen, "%s", names.items[i]);
	return 0;
}

static int list_folders(void *arg, struct error *err)
{
	struct holdings *holdings = arg;
	if (bases_drop_unused(err) < 0)
		return -1;
	if (list_chosen(SNAPSHOTS, is_snapshot, &holdings->snapshots, err) < 0)
		return -1;
	return list_chosen(MACHINES, is_sandbox, &holdings->sandboxes, err);
}

/* Also removes the marks of images that have gone. It runs on the fibers' thread, so that no mark
 * is made between the look and the removal.  */
static int list_images(struct strings *images, struct error *err)
{
	scoped(strings) marks = { 0 };
	if (list_if_there(IMAGE_MARKS, &marks, err) < 0)
		return -1;
	for (size_t i = 0; i < marks.count; i++) {
		if (remote_store_has_image(marks.items[i]))
			strings_add(images, "%s", marks.items[i]);
		else
			unlink(path_of(IMAGE_MARKS "/%s", marks.items[i]).text);
	}
	return 0;
}

int remote_store_list_holdings(struct holdings *holdings, struct error *err)
{
	if (list_images(&holdings->images, err) < 0)
		return -1;
	return fiber_offload(list_folders, holdings, err);
}

void holdings_clear(struct holdings *holdings)
{
	strings_clear(&holdings->images);
	strings_clear(&holdings->snapshots);
	strings_clear(&holdings->sandboxes);
}

int remote_store_sweep(struct remote_store *store, const struct strings *kept, int64_t grace_ms,
		       struct error *err)
{
	if (archives_sweep(store->transfers.archives, kept, grace_ms, err) < 0)
		return error_wrap(err, "sweep the bucket");
	return 0;
}

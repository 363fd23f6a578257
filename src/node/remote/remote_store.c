#include "node/remote/remote_store.h"

#include "base/alloc.h"
#include "node/remote/folders.h"
#include "node/remote/references.h"
#include "node/remote/shared.h"
#include "node/storage/disk_room.h"
#include "node/storage/snapshot_files.h"

#define RESERVES_KEPT_FREE 2 /* so that the cache gives way before anything is refused */

struct remote_store {
	struct transfers transfers;
};

struct remote_store *remote_store_open(struct blobs *blobs, struct bytes master_key)
{
	struct remote_store *store = xzalloc(sizeof(*store));
	store->transfers.blobs = blobs;
	store->transfers.last_uses = json_object();
	store->transfers.archives = archives_open(blobs, master_key);
	return store;
}

void remote_store_free(struct remote_store *store)
{
	if (!store)
		return;
	archives_free(store->transfers.archives);
	json_decref(store->transfers.last_uses);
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

int remote_store_put_image(struct remote_store *store, const struct strings *lineage,
			   struct error *err)
{
	if (!digest_valid(lineage->items[0]))
		return error_set(err, ERR_INVALID,
				 "put the image in the bucket: an image has a bad digest");
	if (shared_put_image(&store->transfers, lineage, err) < 0)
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

int remote_store_put_snapshot(struct remote_store *store, const char *id, const char *parent,
			      struct error *err)
{
	if (folders_put_snapshot(&store->transfers, id, parent, err) < 0)
		return error_wrap(err, "put %s in the bucket", id);
	return 0;
}

int remote_store_get_snapshot(struct remote_store *store, const char *id, struct error *err)
{
	if (folders_get_snapshot(&store->transfers, id, err) < 0)
		return error_wrap(err, "get %s from the bucket", id);
	return 0;
}

int remote_store_put_machine(struct remote_store *store, const char *sandbox_id, const char *parent,
			     struct id *archive, struct error *err)
{
	if (folders_put_machine(&store->transfers, sandbox_id, parent, archive, err) < 0)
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

bool remote_store_has_reference(const char *archive)
{
	return reference_find(archive, &(struct machine_files){ 0 });
}

int remote_store_keep_reference(struct remote_store *store, const char *snapshot_id,
				const char *sandbox_id, struct error *err)
{
	struct machine_files snapshot = snapshot_files(snapshot_id);
	transfers_note_use(&store->transfers, snapshot_id);
	return reference_keep(snapshot_id, sandbox_id, &snapshot, true, err);
}

int remote_store_prefetch(struct remote_store *store, const char *sandbox_id, const char *archive,
			  struct error *err)
{
	if (folders_prefetch(&store->transfers, sandbox_id, archive, err) < 0)
		return error_wrap(err, "get %s from the bucket", sandbox_id);
	return 0;
}

enum lookup remote_store_check(struct remote_store *store, const char *name, struct error *err)
{
	scoped(archive) archive = archive_named(name);
	return archive_renew(store->transfers.archives, &archive, err);
}

int remote_store_drop_reference(const char *archive, struct error *err)
{
	return reference_drop(archive, err);
}

int remote_store_drop_machine(const char *sandbox_id, struct error *err)
{
	struct machine_files files = files_of(sandbox_id);
	return files_discard(&files, err);
}

int64_t remote_store_last_use(struct remote_store *store, const char *name)
{
	if (!json_object_get(store->transfers.last_uses, name))
		transfers_note_use(&store->transfers, name);
	return json_get_int(store->transfers.last_uses, name);
}

static int by_last_use(const void *first, const void *second)
{
	const struct copy *one = first, *other = second;
	return (one->used_at > other->used_at) - (one->used_at < other->used_at);
}

static void forget_old_uses(struct remote_store *store, const struct copies *copies)
{
	json_t *kept = json_object();
	for (size_t i = 0; i < copies->count; i++)
		json_object_set_new(kept, copies->items[i].name,
				    json_integer(copies->items[i].used_at));
	json_decref(store->transfers.last_uses);
	store->transfers.last_uses = kept;
}

int remote_store_list_copies(struct remote_store *store, struct copies *copies, struct error *err)
{
	if (copies_list(copies, err) < 0)
		return -1;
	for (size_t i = 0; i < copies->count; i++)
		copies->items[i].used_at = remote_store_last_use(store, copies->items[i].name);
	forget_old_uses(store, copies);
	if (copies->count)
		qsort(copies->items, copies->count, sizeof(*copies->items), by_last_use);
	return 0;
}

bool remote_store_is_short_of_room(const struct remote_store *store)
{
	return disk_free_mib() < RESERVES_KEPT_FREE * store->transfers.disk_reserve_mib;
}

int remote_store_sweep(struct remote_store *store, const struct strings *kept, int64_t grace_ms,
		       struct error *err)
{
	if (archives_sweep(store->transfers.archives, kept, grace_ms, err) < 0)
		return error_wrap(err, "sweep the bucket");
	return 0;
}

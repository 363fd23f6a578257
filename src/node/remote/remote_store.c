/* The remote store's turns and landings, and its account of what is here. */
#include <uthash.h>

#include "base/alloc.h"
#include "base/log.h"
#include "node/local/local_private.h"
#include "node/remote/remote_private.h"

struct name_lock {
	char *name;
	unsigned users;
	struct semaphore semaphore;
	UT_hash_handle hh;
};

struct remote_store *remote_store_open(struct blobs *blobs, struct bytes master_key)
{
	struct remote_store *remote_store = xzalloc(sizeof(*remote_store));
	*remote_store = (struct remote_store){ blobs, archives_open(blobs, master_key) };
	return remote_store;
}

void remote_store_free(struct remote_store *remote_store)
{
	if (remote_store)
		archives_free(remote_store->archives);
	free(remote_store);
}

void remote_store_keep_free(struct remote_store *remote_store, uint64_t disk_reserve_mib)
{
	remote_store->disk_reserve_mib = disk_reserve_mib;
}

int turn_take(struct turn *turn, const char *name, struct error *err)
{
	struct remote_store *remote_store = turn->remote_store;
	uint64_t outages = remote_store->blobs->outages;
	HASH_FIND_STR(remote_store->locks, name, turn->lock);
	if (!turn->lock) {
		turn->lock = xzalloc(sizeof(*turn->lock));
		turn->lock->name = xstrdup(name);
		HASH_ADD_STR(remote_store->locks, name, turn->lock);
	}
	turn->lock->users++;
	semaphore_acquire(&turn->lock->semaphore);
	return blobs_check_since(remote_store->blobs, outages, err);
}

void turn_clear(struct turn *turn)
{
	struct name_lock *lock = take(turn->lock);
	if (!lock)
		return;
	semaphore_release(&lock->semaphore);
	if (--lock->users)
		return;
	HASH_DEL(turn->remote_store->locks, lock);
	free(lock->name);
	free(lock);
}

struct landing landing_new(void)
{
	return (struct landing){ files_of(id_new("draft-").text), -1 };
}

int landing_open(struct landing *landing, struct error *err)
{
	if (folder_ensure(AT_FDCWD, landing->files.folder, 0700, err) < 0)
		return -1;
	landing->dir = open(landing->files.folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (landing->dir < 0)
		return error_sys(err, "open %s", landing->files.folder);
	return 0;
}

int landing_fill(struct landing *landing, struct remote_store *remote_store,
		 struct archive *archive, struct error *err)
{
	uint64_t bytes = 0;
	for (size_t i = 0; i < archive->file_count; i++) {
		const struct archive_file *file = &archive->files[i];
		bytes += file->bytes +
			 (file->base[0] ? files_bytes(&landing->files, file->base) : 0);
	}
	uint64_t mib = (bytes + MIB(1) - 1) >> 20;
	scoped(disk_claim) room = { 0 };
	if (disk_claim_begin(&room, remote_store->disk_reserve_mib, mib, err) < 0)
		return -1;
	return archive_get(remote_store->archives, archive, landing->dir, err);
}

void landing_clear(struct landing *landing)
{
	struct error err;
	fd_close(&landing->dir);
	if (file_exists(AT_FDCWD, landing->files.folder) &&
	    fiber_offload(files_remove, &landing->files, &err) < 0)
		log_error("%s", err.text);
}

static int list_if_there(const char *folder, struct strings *names, struct error *err)
{
	if (folder_list(AT_FDCWD, folder, names, err) < 0 && err->errnum != ENOENT)
		return -1;
	strings_sort(names);
	return 0;
}

/* Even half of one, which still has to be dropped. */
static bool is_snapshot(const char *id)
{
	return id_valid(id, SNAPSHOT_PREFIX);
}

/* A pool marks a spare before it makes the folder, and unmarks it after the folder has gone. */
static bool is_sandbox(const char *id)
{
	return id_valid(id, SANDBOX_PREFIX) && !pool_has_marked(id) &&
	       file_exists(AT_FDCWD, files_of(id).folder);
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
	if (shared_drop_unused_bases(err) < 0 ||
	    list_chosen(SNAPSHOTS, is_snapshot, &holdings->snapshots, err) < 0)
		return -1;
	return list_chosen(MACHINES, is_sandbox, &holdings->sandboxes, err);
}

/* On the fibers' thread, so that no mark is made between the look and the removal. */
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

int remote_store_sweep(struct remote_store *remote_store, const struct strings *kept,
		       int64_t grace_ms, struct error *err)
{
	if (archives_sweep(remote_store->archives, kept, grace_ms, err) < 0)
		return error_wrap(err, "sweep the bucket");
	return 0;
}

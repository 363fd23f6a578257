#include "node/remote/transfers.h"

#include <uthash.h>

#include "base/alloc.h"
#include "base/fiber.h"
#include "base/log.h"
#include "node/storage/disk_room.h"

struct lock_entry {
	char *name;
	unsigned users;
	struct semaphore semaphore;
	UT_hash_handle hh;
};

void transfers_note_use(struct transfers *transfers, const char *name)
{
	json_object_set_new(transfers->last_uses, name, json_integer(now_ms()));
}

static struct lock_entry *find_or_add_entry(struct transfers *transfers, const char *name)
{
	struct lock_entry *entry;
	HASH_FIND_STR(transfers->locks, name, entry);
	if (entry)
		return entry;
	entry = xzalloc(sizeof(*entry));
	entry->name = xstrdup(name);
	HASH_ADD_STR(transfers->locks, name, entry);
	return entry;
}

int transfer_lock_take(struct transfer_lock *lock, struct transfers *transfers, const char *name,
		       struct error *err)
{
	uint64_t outages = transfers->blobs->outages;
	*lock = (struct transfer_lock){ transfers, find_or_add_entry(transfers, name) };
	lock->entry->users++;
	semaphore_acquire(&lock->entry->semaphore);
	return blobs_check_since(transfers->blobs, outages, err);
}

void transfer_lock_clear(struct transfer_lock *lock)
{
	struct lock_entry *entry = take(lock->entry);
	if (!entry)
		return;
	semaphore_release(&entry->semaphore);
	if (--entry->users)
		return;
	HASH_DEL(lock->transfers->locks, entry);
	free(entry->name);
	free(entry);
}

struct bucket_download bucket_download_of(struct transfers *transfers, const char *name)
{
	return (struct bucket_download){
		.transfers = transfers,
		.archive = archive_named(name),
		.files = files_of(id_new("draft-").text),
		.dir = -1,
	};
}

int bucket_download_begin(struct bucket_download *download, struct error *err)
{
	const char *folder = download->files.folder;
	if (archive_read_index(download->transfers->archives, &download->archive, err) < 0)
		return -1;
	if (folder_ensure(AT_FDCWD, folder, 0700, err) < 0)
		return -1;
	download->dir = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (download->dir < 0)
		return error_sys(err, "open %s", folder);
	return 0;
}

/* A file that is stored as its difference from a base starts as a copy of that base. */
uint64_t bucket_download_bytes(const struct bucket_download *download,
			       const struct archive *archive)
{
	uint64_t bytes = 0;
	for (size_t i = 0; i < archive->file_count; i++) {
		const struct archive_file *file = &archive->files[i];
		bytes += file->bytes;
		if (file->base[0])
			bytes += files_bytes(&download->files, file->base);
	}
	return bytes;
}

int bucket_download_finish(struct bucket_download *download, struct error *err)
{
	struct transfers *transfers = download->transfers;
	scoped(disk_claim) room = { 0 };
	uint64_t mib = disk_mib_of(bucket_download_bytes(download, &download->archive));
	if (disk_claim_begin(&room, transfers->disk_reserve_mib, mib, err) < 0)
		return -1;
	return archive_get(transfers->archives, &download->archive, download->dir, err);
}

void bucket_download_clear(struct bucket_download *download)
{
	archive_clear(&download->archive);
	fd_close(&download->dir);
	if (!file_exists(AT_FDCWD, download->files.folder))
		return;
	struct error err;
	if (files_offload(files_remove, &download->files, &err) < 0)
		log_error("%s", err.text);
}

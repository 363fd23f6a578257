/* What every upload and download of a node needs: the bucket, a lock for each name, and a
 * temporary folder to download into. */
#pragma once

#include "base/json.h"
#include "node/storage/machine_files.h"
#include "store/bucket/archive.h"

struct transfers {
	struct blobs *blobs;
	struct archives *archives;
	uint64_t disk_reserve_mib;
	struct lock_entry *locks; /* by name */
	json_t *last_uses;        /* the time of each, by name */
};

void transfers_note_use(struct transfers *transfers, const char *name);

/* Lets one call at a time move the archive of a name. A folder is locked before the artifacts and
 * bases that it needs. Zero holds no lock. */
struct transfer_lock {
	struct transfers *transfers;
	struct lock_entry *entry;
};
/* Fails if the bucket went away during the wait, so that the waiting calls do not each try it in
 * turn. The lock is held either way. */
int transfer_lock_take(struct transfer_lock *lock, struct transfers *transfers, const char *name,
		       struct error *err);
void transfer_lock_clear(struct transfer_lock *lock);

/* An archive on its way into a folder among the machines. The end of the scope removes whatever is
 * then at that folder's name; after a crash, the next start does. */
struct bucket_download {
	struct transfers *transfers;
	struct archive archive;
	struct machine_files files;
	int dir;
};
struct bucket_download bucket_download_of(struct transfers *transfers, const char *name);
int bucket_download_begin(struct bucket_download *download,
			  struct error *err); /* the index, and the folder */
int bucket_download_finish(struct bucket_download *download,
			   struct error *err); /* if the disk has room */
/* The most room that the files of an archive take, once its bases are in the folder. */
uint64_t bucket_download_bytes(const struct bucket_download *download,
			       const struct archive *archive);
void bucket_download_clear(struct bucket_download *download);

/* Keeps SQLite from writing through its shared mapping of the WAL index, the "-shm" file. On a full
 * copy-on-write file system, such a write can end the process with SIGBUS.
 *
 * The writing connection works on a private copy of the index. Shared memory promises SQLite only
 * that stores are visible after a lock operation or a barrier, so that is when the copy is
 * published, with pwrite, and refreshed. The file keeps its format and its locks, and other
 * processes can use the database as usual. See https://sqlite.org/walformat.html. */
#pragma once

#include "base/macros.h"

#define WAL_INDEX_CHECKPOINT_WORDS 10

/* Zero is an index that has no region yet. */
struct wal_index {
	int fd; /* valid once there is a region */
	struct wal_index_region {
		const uint8_t *shared; /* SQLite's mapping of the file */
		uint8_t *copy;
	} *regions;
	size_t region_count, region_size;
	uint32_t checkpoint_seen[WAL_INDEX_CHECKPOINT_WORDS]; /* to tell our changes from others' */
	bool holds_write_lock;
	int errnum; /* of a failed write, after which nothing more is published */
};

/* Starts a copy of the next region of the file at `path`. It returns -1 with errno set. */
int wal_index_add_region(struct wal_index *index, const char *path, const void *shared,
			 size_t size);

/* This closes the file, which drops all of the process's POSIX locks on it. */
void wal_index_clear(struct wal_index *index);

/* Writes the copy's changes to the file. A failure sets `errnum`, and leaves the file as a process
 * that died at this point would have left it, which SQLite is built to survive. */
void wal_index_publish(struct wal_index *index);

/* Brings other connections' changes into the copy. */
void wal_index_refresh(struct wal_index *index);

/* Returns `errnum`, and lets publishing resume unless a write transaction is still open. */
int wal_index_take_error(struct wal_index *index);

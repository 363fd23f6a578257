/* What a guest says to the server of a share, which is a volume or a client's local folder. Guests
 * freeze into snapshots, so no number here ever changes its meaning.
 *
 * Both sides send records, which are framed as fields are. The server answers each request with one
 * SHARE_REPLY, in order. Before a reply it sends SHARE_CHANGES for all that others have changed.
 *
 * The guest holds all state that must outlive a server. It names a file by its ID and by the PATH
 * at which it has last seen it, and gets ESTALE if another file is there now. After a break it
 * repeats the requests that have no reply. A server that has carried one out knows it by its
 * SEQUENCE and EPOCH, and only repeats the reply. */
#pragma once

#include <stdint.h>
#include <time.h>

#include "base/macros.h"

#define SHARE_ROOT_ID 1
#define SHARE_DATA_MAX MIB(1)
#define SHARE_RECORD_MAX (SHARE_DATA_MAX + KIB(16))
#define SHARE_WINDOW 32 /* requests that a guest may have unanswered */

/* FILE stands for ID and PATH. A request with a NAME is about that name in the folder FILE. */
enum share_record {
	SHARE_REPLY = 1,   /* SEQUENCE, POSITION, UNWATCHED, and ERRNO or the result */
	SHARE_CHANGES = 2, /* CHANGE..., or EVERYTHING; POSITION */
	SHARE_GOODBYE = 3, /* the guest is to unmount the share */
	/* LAST_EPOCH, ERA, POSITION -> ERA, RESUMED: whether its open files and locks are still
	 * there. It opens each connection, and gives that its EPOCH. */
	SHARE_HELLO = 4,
	SHARE_PING = 5,
	SHARE_LOOK_UP = 6,  /* FILE, NAME, OPENS -> ATTRIBUTES */
	SHARE_DESCRIBE = 7, /* FILE -> ATTRIBUTES */
	/* FILE, and any of MODE, UID, GID, SIZE, ACCESSED, MODIFIED -> ATTRIBUTES */
	SHARE_SET = 8,
	SHARE_READ_LINK = 9, /* FILE -> TARGET */
	SHARE_LIST = 10,     /* FILE, OFFSET, SIZE in entries -> ENTRY... */
	SHARE_MAKE = 11,     /* FILE, NAME, MODE, UID, GID, DEVICE, TARGET, OPENS -> ATTRIBUTES */
	SHARE_LINK = 12,     /* FILE, NAME, OTHER_ID, OTHER_PATH -> ATTRIBUTES */
	SHARE_REMOVE = 13,   /* FILE, NAME, MODE: S_IFDIR for a folder */
	/* FILE, NAME, OTHER_ID, OTHER_PATH, OTHER_NAME, FLAGS of renameat2 -> ATTRIBUTES */
	SHARE_RENAME = 14,
	/* FILE, WRITES, RECLAIMS -> ATTRIBUTES. The file stays open until one SHARE_CLOSE, and the
	 * requests that follow here need no PATH. */
	SHARE_OPEN = 15,
	SHARE_CLOSE = 16,
	SHARE_READ = 17,     /* OFFSET, SIZE -> DATA */
	SHARE_WRITE = 18,    /* OFFSET, APPENDS, DATA -> OFFSET, ATTRIBUTES */
	SHARE_SYNC = 19,     /* also of a folder, by its PATH */
	SHARE_ALLOCATE = 20, /* OFFSET, SIZE, FLAGS of fallocate -> ATTRIBUTES */
	/* OWNER, IS_FLOCK, RANGE. It never waits, and fails with EAGAIN. */
	SHARE_LOCK = 21,
	SHARE_TEST_LOCK = 22, /* OWNER, RANGE -> RANGE, of a lock that is in the way */
	SHARE_SPACE = 23,     /* -> SIZE, FREE */
};

enum share_field {
	SF_SEQUENCE = 1,
	SF_EPOCH = 2, /* of the connection on which the request was first sent */
	SF_ERRNO = 3,
	SF_LAST_EPOCH = 4,
	SF_RESUMED = 5,
	/* A position counts the changes that the guest has heard of, and holds within its era. */
	SF_ERA = 6,
	SF_POSITION = 7,
	SF_UNWATCHED = 8, /* changes may go unreported, so nothing is to be cached for long */
	/* ID alone: that file has changed. With NAME: that name in the folder ID may lead to
	 * another file. With CONTENTS too: the file of that name has changed. */
	SF_CHANGE = 9,
	SF_CONTENTS = 10,
	SF_EVERYTHING = 11,
	SF_ID = 12,
	SF_PATH = 13, /* from the share's root, which is "" */
	SF_NAME = 14,
	SF_OTHER_ID = 15,
	SF_OTHER_PATH = 16,
	SF_OTHER_NAME = 17,
	SF_ATTRIBUTES = 18,
	SF_ENTRY = 19, /* NAME, ATTRIBUTES, and the OFFSET of the next */
	SF_MODE = 20,
	SF_UID = 21,
	SF_GID = 22,
	SF_DEVICE = 23,
	SF_TARGET = 24,
	SF_ACCESSED = 25, /* a struct timespec, which may say UTIME_NOW */
	SF_MODIFIED = 26,
	SF_OFFSET = 27,
	SF_SIZE = 28,
	SF_FREE = 29,
	SF_DATA = 30,
	SF_FLAGS = 31,
	SF_OPENS = 32, /* a regular file, as SHARE_OPEN does */
	SF_WRITES = 33,
	SF_APPENDS = 34,
	SF_RECLAIMS = 35, /* the guest has it open, wherever it is now */
	SF_OWNER = 36,
	SF_IS_FLOCK = 37,
	SF_RANGE = 38, /* a struct lock_range */
};

/* It travels as it is in memory. An id is never used for another file. */
struct share_attributes {
	uint64_t id, inode, size, blocks;
	struct timespec accessed, modified, changed;
	uint32_t mode, links, uid, gid;
	uint64_t device;
};

/* What is said on a guest stream to a guest's file service, and to a file server about a volume.
 * Agents freeze into snapshots, so no number here ever changes its meaning.
 *
 * Both sides send records, which are framed as fields are. The daemon sends FR_REQUEST, and the
 * service's answer ends with FR_END or FR_FAILED. Then another request may follow, as the same
 * user. Data that stops short of its FR_END counts for nothing. */
#pragma once

#include <stdbool.h>
#include <string.h>

#include "base/macros.h"

#define FILE_RECORD_MAX KIB(256)
#define FILE_LIST_MAX 10000
#define FILE_CHANGES_MAX 10000
#define FILE_ATTRIBUTES_MAX 4096 /* bytes, of one file */

enum file_record {
	FR_REQUEST = 1, /* VERB, USER, PATH, and what the verb takes */
	FR_END = 2,
	FR_FAILED = 3, /* ERRNO, BAD_USER, and of an archive WHAT */
	FR_READY = 4,
	FR_DATA = 5,   /* bytes, not fields */
	FR_ENTRY = 6,  /* PATH, MODE, SIZE, UID, GID, LINKS, TIME_NS, INODE, TARGET, SIZE_UNKNOWN */
	FR_RANGE = 7,  /* OFFSET, SIZE */
	FR_CHANGE = 8, /* PATH, KINDS; when tracked also ROOT, TIME_NS */
	/* TIME_NS, RETAINED_NS, CURSOR, OVERFLOWED; without TIME_NS nothing is tracked */
	FR_STATUS = 9,
};

enum file_verb {
	FILE_STAT = 1, /* FOLLOW -> ENTRY */
	FILE_LIST = 2, /* DEPTH, AFTER, CONTAINS, LIMIT -> ENTRY... */
	FILE_READ = 3, /* -> ENTRY; then RANGE -> DATA... */
	/* APPEND, PARENTS, MODE, ATTRIBUTE... -> READY; then DATA..., END -> ENTRY */
	FILE_WRITE = 4,
	FILE_MKDIR = 5,  /* PARENTS */
	FILE_REMOVE = 6, /* RECURSIVE */
	FILE_RENAME = 7, /* TARGET */
	FILE_PACK = 8,   /* FOLLOW -> READY, DATA... */
	FILE_UNPACK = 9, /* PARENTS, KEEP_OWNERS -> READY; then DATA..., END */
	/* RECURSIVE -> READY, CHANGE...; a READY is echoed after what came before it */
	FILE_WATCH = 10,
	FILE_TRACK = 11, /* ROOT..., INCLUDE..., EXCLUDE... -> STATUS */
	FILE_UNTRACK = 12,
	FILE_CHANGES = 13, /* TIME_NS or CURSOR -> STATUS, CHANGE... */
	/* In the first request: -> READY, DATA..., which is the upper folder of the root's overlay
	 */
	FILE_PACK_UPPER = 14,
	/* MOUNT_KIND, READ_ONLY -> ENTRY, of the part of PATH that was there. The rest is made. */
	FILE_MOUNT = 15,
	FILE_UNMOUNT = 16, /* SIZE, which is the length of that part. The rest is removed */

	/* A volume has these, and the verbs up to FILE_UNPACK. Its FILE_WRITE and FILE_MKDIR also
	 * take MODE and EXCLUSIVE. */
	FILE_SET_ACCESS = 17, /* any of MODE, UID, GID -> ENTRY */
	FILE_MEASURE = 18,    /* -> RANGE, whose SIZE is what counts against the limit */
	FILE_ERASE = 19,      /* removes all that the volume's folder holds */

	/* As FILE_UNPACK, for a hostile archive; a volume has it too. It is a verb and not a field,
	 * so that an agent which cannot do this refuses. */
	FILE_UNPACK_CONFINED = 20,

	/* In the first request: -> an ENTRY with PATH and FINGERPRINT for each folder of the upper
	 * folder of the root's overlay. */
	FILE_FINGERPRINTS = 21,
};

enum mount_kind {
	MOUNT_OF_PATH = 1,  /* SOURCE */
	MOUNT_OF_TMPFS = 2, /* SIZE, or 0 for the kernel's default */
	/* In the first request: a folder that is on the writable disk, but outside the root. */
	MOUNT_OF_SCRATCH = 3,
};

enum file_field {
	FF_VERB = 1,
	FF_USER = 2,
	FF_PATH = 3,
	FF_TARGET = 4,
	FF_FOLLOW = 5,
	FF_DEPTH = 6,
	FF_APPEND = 7,
	FF_PARENTS = 8,
	FF_RECURSIVE = 9,
	FF_KEEP_OWNERS = 10,
	FF_ERRNO = 11,
	FF_BAD_USER = 12,
	FF_WHAT = 13,
	FF_MODE = 14,
	FF_SIZE = 15,
	FF_UID = 16,
	FF_GID = 17,
	FF_LINKS = 18,
	FF_TIME_NS = 19,
	FF_INODE = 20,
	FF_SIZE_UNKNOWN = 21, /* as in /proc */
	FF_OFFSET = 22,
	FF_KINDS = 23,
	FF_ROOT = 24,
	FF_INCLUDE = 25,
	FF_EXCLUDE = 26,
	FF_RETAINED_NS = 27,
	FF_CURSOR = 28,
	FF_OVERFLOWED = 29,
	FF_BARE_ROOT = 30, /* in the first request: see the root without what is mounted on it */
	/* In the first request: the user only owns what is written, and has root's rights. */
	FF_PRIVILEGED = 31,
	/* In the first request: an entry also has the next four and a resolved TARGET, and a change
	 * has an ENTRY. */
	FF_DETAILED = 32,
	FF_OWNER = 33,
	FF_GROUP = 34,
	FF_TARGET_MODE = 35,
	FF_ATTRIBUTE = 36, /* user.NAME=VALUE */
	FF_ENTRY = 37,
	/* Which names a list holds. Agents of 0.1.0 ignore these three. */
	FF_AFTER = 38,
	FF_CONTAINS = 39,
	FF_LIMIT = 40,
	FF_MOUNT_KIND = 41,
	FF_SOURCE = 42,
	FF_READ_ONLY = 43,
	FF_EXCLUSIVE = 44,
	FF_ACCESSED_NS = 45, /* in a volume's entries */
	FF_CHANGED_NS = 46,  /* in all entries, but for those of agents of 0.1.0 */
	FF_FINGERPRINT = 47,
};

/* Whether a name belongs in a list with that AFTER and CONTAINS. Either may be NULL. */
static inline bool file_name_is_listed(const char *name, const char *after, const char *contains)
{
	if (after && strcmp(name, after) <= 0)
		return false;
	return !contains || strcasestr(name, contains);
}

enum change_kind {
	CHANGE_CREATED = 1,
	CHANGE_MODIFIED = 2,
	CHANGE_REMOVED = 4,
	CHANGE_RENAMED = 8, /* away from this name; the new one is created */
	CHANGE_CHMOD = 16,
	CHANGE_MISSED = 32, /* it has no path: there were more than could be kept up with */
};

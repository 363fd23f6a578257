/* Whole files and folders, by a path relative to `dir` (or AT_FDCWD). All of it blocks. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/text.h"

struct path {
	char text[4096];
};
PRINTF(1, 2) struct path path_of(const char *format, ...);
/* Whether it is the folder or lies under it. The folder has no slash at its end. */
bool path_is_within(const char *path, const char *folder);

/* Each of these is true only if it is certain, so both are false for a file that cannot be
 * examined. Code that creates, replaces or removes something because a file is not there must ask
 * file_is_absent, which leaves errno set if the examination has failed. */
bool file_exists(int dir, const char *path);
bool file_is_absent(int dir, const char *path);

int file_read(int dir, const char *path, struct buffer *out, struct error *err); /* up to 4 MiB */

/* One write to a file that exists, as /proc, /sys and cgroups want it. */
PRINTF(4, 5) int file_set(int dir, const char *path, struct error *err, const char *format, ...);

int file_write(int dir, const char *path, struct bytes data, struct error *err); /* not synced */

/* Atomic, and on disk when it returns. `name` is directly in `dir`. */
int file_replace(int dir, const char *name, struct bytes data, mode_t mode, struct error *err);
int file_sync(int dir, const char *path, struct error *err); /* a file or a folder */

/* Fills an empty file: a reflink where the file system has them, else a sparse copy. `to` gets
 * its full size last, so a copy that was cut short can be told. */
int file_clone(int from, int to, struct error *err);

/* The answer is unknown, with errno set, if the folder cannot be written to. */
enum reflinks { REFLINKS_UNKNOWN = -1, REFLINKS_UNSUPPORTED, REFLINKS_SUPPORTED };
enum reflinks folder_has_reflinks(const char *path);

int folder_ensure(int dir, const char *path, mode_t mode, struct error *err);
int folder_list(int dir, const char *path, struct strings *names, struct error *err);
int tree_remove(int dir, const char *path, struct error *err); /* absent is fine */

bool program_find(const char *name, struct path *found); /* on PATH, or in an sbin folder */

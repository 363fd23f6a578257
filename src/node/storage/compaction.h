/* Frees the room that btrfs keeps for data that a file no longer has.
 *
 * btrfs frees an extent, of up to 128 MiB, only when no part of it is in use. So a guest that
 * discards or overwrites some of its blocks frees nothing, and could hold far more of the host than
 * its disk's size. Compaction moves what is left of such an extent into new ones. */
#pragma once

#include "base/error.h"

enum compaction { COMPACTION_FAILED = -1, COMPACTION_DONE, COMPACTION_UNFINISHED };

/* It waits, and leaves the rest for another call after a bounded amount of work. The file may be
 * written to meanwhile, and neither its contents nor its times change. Extents that another file
 * shares stay as they are, and so does a file that is not on btrfs. */
enum compaction file_compact(const char *path, struct error *err);

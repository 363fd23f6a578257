/* Moves a data folder's machines, snapshots and images into a new loop file system, in the layout
 * of wire/storage_layout.h.
 *
 * They are copied into a loop file that has a draft's name, and the old folders give way to links.
 * Naming the file LOOP_FILE commits the move. Before that it can be undone, and only after that is
 * anything deleted. */
#pragma once

#include <sys/types.h>

#include "base/text.h"
#include "loopfs/loopfs.h"

struct move {
	int private, state;     /* the folders of those names */
	uid_t owner;            /* the daemon's user */
	struct strings running; /* the machines that have a cell, and so stay outside */
	uint64_t reserve;       /* the bytes that the host must keep free */
};

/* Undoes a move that was not committed. With none, it only checks that no loop file is missing. */
int move_undo(const struct move *move, struct error *err);

/* Leaves the new file system mounted. After a failure the caller undoes the move. */
int move_in(const struct move *move, struct loopfs *fs, struct error *err);

/* Checks that the state folder's links lead into the mounted file system. */
int move_check_links(const struct move *move, struct error *err);

/* Moves in the machines that were left outside and no longer run, and deletes the old copies of
 * all that has moved. It can be repeated. */
int move_finish(const struct move *move, const struct loopfs *fs, struct error *err);

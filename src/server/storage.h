/* Chooses, mounts and hands over the file system that machines, snapshots and images are kept on.
 * This is part of the root phase. */
#pragma once

#include "loopfs/loopfs.h"
#include "server/data_dir.h"

#define STORAGE_CHOICES "auto, loop or plain"

enum storage_choice {
	STORAGE_AUTO,  /* a loop file, unless the data folder has reflinks or cannot have one */
	STORAGE_LOOP,  /* a loop file, or no start */
	STORAGE_PLAIN, /* the data folder's own file system */
};
int storage_choice_parse(const char *text, enum storage_choice *choice, struct error *err);

/* Mounts the data folder's loop file, and first makes it if `choice` says so. Without one, `fs`
 * stays closed. */
int storage_open(const struct data_dir *dir, enum storage_choice choice, uint64_t reserve_mib,
		 struct loopfs *fs, struct error *err);

/* Mounts the loop file if there is one, and moves nothing into it. */
int storage_open_existing(const struct data_dir *dir, struct loopfs *fs, struct error *err);

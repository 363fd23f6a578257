/* Opens the folders that volumes lie in, for the launcher. It needs root. */
#pragma once

#include "server/data_dir.h"

struct volume_dirs {
	int own;     /* in the data folder */
	int for_new; /* under --volume-dir, or else the same */
};
#define VOLUME_DIRS_CLOSED { -1, -1 }

/* `volume_dir` may be NULL. */
int volume_dirs_open(struct volume_dirs *dirs, const struct data_dir *data, const char *volume_dir,
		     struct error *err);
void volume_dirs_clear(struct volume_dirs *dirs);

/* Starts the programs that stay root beside the daemon. */
#pragma once

#include "loopfs/loopfs.h"
#include "server/data_dir.h"
#include "server/setup.h"

int launcher_start(const struct data_dir *dir, const char *volume_dir, struct daemon_setup *setup,
		   struct error *err);
int resizer_start(const struct data_dir *dir, const struct loopfs *fs, const char *log_format,
		  struct daemon_setup *setup, struct error *err);

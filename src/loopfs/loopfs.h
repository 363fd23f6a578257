/* The loop file system: a btrfs in one file of the data folder, for hosts whose own file system has
 * no reflinks. Only root works on it from outside.
 *
 * A failed write beneath btrfs would turn it read-only and lose what guests had written. So the
 * loop file is not thin: every block that btrfs may write to is allocated on the host, and a full
 * host disk can only keep the file from growing. loopfs/balloon.h gives room back. */
#pragma once

#include <stdint.h>

#include "base/error.h"

#define LOOP_FILE "storage.img" /* in private/ */

struct loopfs {
	int file, device, root;
};
#define LOOPFS_CLOSED { -1, -1, -1 }

/* Says why a loop file system cannot be made in that folder, as far as a look can tell. */
int loopfs_check_host(const char *folder, struct error *err);

/* `name` is a new file in `folder`, and it stays after a failure. */
int loopfs_create(int folder, const char *name, uint64_t size, struct error *err);

/* Mounts it on STORAGE_MOUNT in the folder `state`. The caller has a mount namespace of its own, so
 * the mount and the device go when the last process that uses them has ended. */
int loopfs_mount(struct loopfs *fs, int folder, const char *name, int state, struct error *err);
void loopfs_unmount(struct loopfs *fs);
void loopfs_clear(struct loopfs *fs); /* the mount stays */

uint64_t host_free_bytes(int file); /* of the file system that has the file; 0 if unknown */

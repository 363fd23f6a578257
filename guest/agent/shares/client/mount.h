/* Mounts the share in the guest, and knows what kind of share it is. */
#pragma once

#include "base/bytes.h"
#include "base/file.h"

struct share_mount {
	struct path path;
	dev_t device;
	bool is_folder;
	uint32_t uid, gid; /* that all of a local folder's files seem to have */
};
extern struct share_mount the_mount;

int share_mount(struct bytes request); /* returns -1 with errno set */
void share_unmount(void);
void share_set_read_ahead(void); /* once the kernel has been told our limits */

/* A share that lies in another loses its place when that one is mounted or unmounted, or when its
 * folder there is removed from outside. Programs would then write elsewhere, so this moves it back.
 * Call it when the mount table has POLLPRI, and at the time that is due. */
void share_stay_at_path(void);
int share_mount_table(void);
int64_t share_check_due(void);

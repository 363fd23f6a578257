/* Takes a fresh kernel to a usable system: drivers, the root file system, the network. */
#pragma once

#include "base/error.h"

int boot_system(struct error *err);

/* Writes everything on the writable disk out to the host. Returns -1 with errno set. */
int disk_sync(void);

/* The top folder of the writable disk, which holds the overlay's upper folder. Borrowed. */
int disk_folder(void);

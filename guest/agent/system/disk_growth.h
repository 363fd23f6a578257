/* Grows the writable disk's ext4 to fill its drive, once the host has made that larger. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

/* Takes note of the disk, which has just been mounted from `source` at `folder`, and grows it. The
 * disk is mounted again if it had to be unmounted for that. A disk that cannot grow is no failure.
 */
int disk_growth_init(const char *source, const char *folder, const char *options,
		     struct error *err);

void disk_growth_request(uint32_t tag, struct bytes request); /* AGENT_GROW_DISK */

bool disk_is_full(void); /* of blocks or of inodes */

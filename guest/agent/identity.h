/* Makes a restored guest its own: guests of one snapshot wake with the same random state, time
 * and names. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

int identity_init(struct error *err);

/* These return -1 with errno set. */
int identity_refresh(struct bytes entropy, uint64_t unix_ns);
int identity_set_names(const char *host_name, const char *machine_id);

/* Mounts the sandbox's own /etc/machine-id, also in a container's image. Without one, an init takes
 * the boot for the first, and writes an id to the disk that every copy would share. */
void identity_show_machine_id(void);

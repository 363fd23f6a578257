/* Keeps the installations on one machine apart. Each data folder claims a numbered slot, which
 * gives it a range of user ids and a cgroup, until it has no cell left or the machine restarts. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

#define SLOT_COUNT 4094

/* systemd's allocation map leaves everything from here to 0x7ffe0000 unused. */
#define FIRST_UID 0x70000000U
/* All file servers run as this user, on every host, since they share the volumes' files. No daemon
 * and no cell has it. */
#define VOLUME_UID (FIRST_UID + 3)

/* `preferred` is a uid from the range that the folder had before, if it had one. Needs root. */
int installation_claim(const char *data_path, uid_t preferred, unsigned *slot, struct error *err);
void installation_release(unsigned slot);

uid_t installation_daemon_uid(unsigned slot);
uid_t installation_vmm_uid(unsigned slot, unsigned cell_index);
uid_t installation_gateway_uid(unsigned slot, unsigned cell_index);

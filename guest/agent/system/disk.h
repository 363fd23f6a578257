/* Keeps the host's write errors from the guest's file system, which would abort its journal.
 *
 * Firecracker fails a write for which the host has no room. The kernel's multipath target, with the
 * drive as its one path, queues what has failed, and a thread of ours has it tried again. */
#pragma once

#include "base/error.h"

#define RETRYING_DRIVE "/dev/dm-0"

/* Makes RETRYING_DRIVE of `drive`. The modules' drive must be mounted. */
int disk_retry_errors(const char *drive, struct error *err);

/* Gives RETRYING_DRIVE, if there is one, the size of its drive. Returns -1 with errno set. */
int disk_follow_drive(void);

/* Keeps the data folder's file system from filling up. Disks are sparse, so together they may have
 * been promised more than there is. While the host's disk is low, the watch reports the sandboxes
 * that write to it, for the owner to hold them. */
#pragma once

#include "node/local/table.h"

int disk_watch_start(struct sandbox_table *table, struct error *err); /* it runs for good */

/* Compacts the disks of running sandboxes after they have changed (node/storage/compaction.h), one
 * at a time. A disk that does not change costs one stat at each look. */
#pragma once

#include "node/local/table.h"

int disk_compaction_start(struct sandbox_table *table, struct error *err); /* it runs for good */

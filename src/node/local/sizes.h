/* Changes the size of one of this node's sandboxes, as node.h describes. */
#pragma once

#include "node/local/table.h"

int local_set_size(struct sandbox_table *table, const char *id, const struct vm_size *size,
		   struct error *err);
enum growth local_grow_disk(struct sandbox_table *table, const char *id, uint64_t disk_mib,
			    struct error *err);
enum growth local_grow_memory(struct sandbox_table *table, const char *id, uint64_t memory_mib,
			      struct error *err);

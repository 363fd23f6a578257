/* Changes a machine's size. Its disk never shrinks, whatever is asked for. */
#pragma once

#include "node/machine/machine.h"

/* For a machine that has neither a VMM nor saved memory. Its guest grows the file system when it
 * next boots. */
int machine_set_size(struct machine *machine, const struct vm_size *size, struct error *err);

/* These two are for a running machine. After a failure its manifest and its hardware may have
 * grown, and the next try or the next boot does the rest. */
enum growth machine_grow_disk(struct machine *machine, uint64_t disk_mib, struct error *err);
enum growth machine_grow_memory(struct machine *machine, uint64_t memory_mib, struct error *err);

/* Reads a guest's written pages out of a VMM that cannot save just those. The VMM maps the memory
 * file privately, so they are exactly the anonymous pages of that mapping. */
#pragma once

#include "vmm/vmm.h"

/* Most of a copy's cost is finding room for it, which this does while the guest still runs. */
int private_pages_prepare(struct vm *vm, struct vm_memory *memory, struct error *err);
/* Writes each page at its offset in `memory->next`. The guest must be paused. */
int private_pages_save(const struct vm_memory *memory, struct error *err);

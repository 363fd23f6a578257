/* Reads a guest's written pages out of a VMM that cannot save just those. The VMM maps the memory
 * file privately, so they are exactly the anonymous pages of that mapping. */
#pragma once

#include "vmm/vmm.h"

/* Writes each at its offset in `memory->next`. The guest must be paused. */
int private_pages_save(const struct vm_memory *memory, uint64_t size, struct error *err);

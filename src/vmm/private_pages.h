/* Reads a guest's written pages out of a VMM that cannot save just those. The VMM maps the memory
 * file privately, so they are exactly the anonymous pages of that mapping. Nothing says which of
 * them have been written again since the last save, so each is compared with a hash. */
#pragma once

#include "vmm/vmm.h"

/* While the guest still runs, saves the pages that no earlier save has seen. */
int private_pages_prepare(struct vm *vm, struct vm_memory *memory, struct error *err);
/* Writes each page that differs at its offset in `memory->next`. The guest must be paused. */
int private_pages_save(struct vm *vm, const struct vm_memory *memory, struct error *err);

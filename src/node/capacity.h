/* Decides whether this machine can take another sandbox. */
#pragma once

#include "vmm/vmm.h"

struct capacity {
	uint64_t max_sandboxes, memory_mib;
	uint64_t sandboxes, promised_mib;
};

/* All of the host's memory but a reserve, so that every guest may use all of its own. */
uint64_t capacity_default_memory_mib(void);

int capacity_check(const struct capacity *capacity, const struct vm_size *size, struct error *err);

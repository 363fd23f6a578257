/* Decides whether this machine can take another sandbox. */
#pragma once

#include "node/storage/disk_room.h"
#include "vmm/vmm.h"

struct capacity {
	uint64_t max_sandboxes, memory_mib, disk_reserve_mib;
	uint64_t sandboxes, promised_mib;
};

/* All of the host's memory but a reserve, so that every guest may use all of its own. */
uint64_t capacity_default_memory_mib(void);

/* The most that a machine can take. While `driver` is NULL, the costliest is assumed. */
uint64_t capacity_cost_mib(const struct vmm_driver *driver, const struct vm_size *size);

int capacity_check(const struct capacity *capacity, uint64_t cost_mib, struct error *err);
uint64_t capacity_available_memory_mib(void);

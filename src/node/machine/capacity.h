/* Decides whether this host can take another sandbox. */
#pragma once

#include "node/ceilings.h"
#include "node/storage/disk_room.h"
#include "vmm/vmm.h"

struct capacity {
	uint64_t max_sandboxes, memory_mib, disk_reserve_mib;
	struct vm_size largest; /* that the operator allows a sandbox; 0 where the host decides */
	uint64_t sandboxes, promised_mib;
};

/* All of the host's memory but a reserve, so that every guest may use all of its own. */
uint64_t capacity_default_memory_mib(void);

/* The most memory that a machine can take. While `driver` is NULL, the costliest is assumed. */
uint64_t capacity_cost_mib(const struct vmm_driver *driver, const struct vm_size *size);

struct ceilings capacity_ceilings(const struct capacity *capacity, const struct vmm_driver *driver);

/* A refusal is ERR_CAPACITY; for lack of memory, its errnum is ENOMEM. */
int capacity_check(const struct capacity *capacity, uint64_t cost_mib, struct error *err);
int capacity_check_memory(const struct capacity *capacity, uint64_t cost_mib, struct error *err);
uint64_t capacity_available_memory_mib(void);

bool capacity_disk_is_low(const struct capacity *capacity);
/* Far enough for guests that were held to write again. */
bool capacity_disk_has_recovered(const struct capacity *capacity);

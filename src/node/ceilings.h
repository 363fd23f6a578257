/* The largest sandbox that a node makes, and what sets each of its sizes. No I/O. */
#pragma once

#include "base/json.h"
#include "vmm/vmm.h"

struct ceiling {
	uint64_t most;  /* 0 if it is not known */
	char cause[96]; /* a clause, such as "the host has 2 CPUs" */
};

struct ceilings {
	struct ceiling vcpu, memory_mib, disk_mib;
};

/* A refusal is ERR_INVALID, and names the field, the ceiling and its cause. */
int ceilings_check(const struct ceilings *ceilings, const struct vm_size *size, struct error *err);

/* How much of `size` fits where the least of it does: 1 if all of it fits, and else less. */
double ceilings_share(const struct ceilings *ceilings, const struct vm_size *size);

void ceilings_raise(struct ceilings *ceilings, const struct ceilings *other); /* to the larger */

/* As a node reports them to its cluster. */
json_t *ceilings_to_json(const struct ceilings *ceilings);
struct ceilings ceilings_from_json(const json_t *json);

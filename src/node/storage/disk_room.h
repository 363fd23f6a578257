/* Shares out the free room of the data folder's file system. Whatever is about to write claims its
 * room first, so that writers which each fit do not go through the reserve together. */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* With less than this free, any write may be the one that fails. */
#define DISK_FULL_MIB 16

/* Zero is no claim. */
struct disk_claim {
	uint64_t mib;
	bool is_writing; /* else it is booked for later */
};

uint64_t disk_free_mib(void);
uint64_t disk_total_mib(void);
uint64_t disk_mib_of(uint64_t bytes); /* rounded up */

/* Checks that `mib` are free beyond the reserve and every claim. A refusal is ERR_CAPACITY. */
int disk_check(uint64_t reserve_mib, uint64_t mib, struct error *err);

/* Adds to a claim for work that is queued. Booking never waits. */
int disk_claim_book(struct disk_claim *claim, uint64_t reserve_mib, uint64_t mib,
		    struct error *err);
/* Replaces what the claim holds. Claims are for the worst case, so one that does not fit beside
 * the writes under way waits to see what they leave. The caller holds no other claim. */
int disk_claim_begin(struct disk_claim *claim, uint64_t reserve_mib, uint64_t mib,
		     struct error *err);
void disk_claim_clear(struct disk_claim *claim);

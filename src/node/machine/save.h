/* Saves a machine's memory: for good in a suspend, or in passing for a snapshot. The VMM writes
 * only what has changed, into a copy of its memory that is made while the guest still runs. */
#pragma once

#include "node/machine/recording.h"

/* Flushes the disk, saves the memory, and ends the VMM. */
int machine_suspend(struct machine *machine, struct error *err);

/* A copy of a machine that goes on as it was. */
struct capture {
	struct machine_files draft; /* whose source is the machine's folder */
	const struct snapshot_order *order;
	bool with_memory;
	struct disk_claim room;
	struct recording_sizes recording; /* at the moment of the copy */
	int64_t paused_ms;                /* a result */
};
void capture_clear(struct capture *capture);

uint64_t machine_capture_mib(const struct machine *machine, bool with_memory); /* at most */
/* Fills the draft with the machine as it is now, if the host has room for that. */
int machine_capture(struct machine *machine, struct capture *capture, struct error *err);

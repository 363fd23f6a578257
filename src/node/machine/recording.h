/* Adds to the inputs of a recorded machine, in the order of the calls. */
#pragma once

#include "node/machine/machine.h"
#include "node/storage/recording_files.h"

/* As recording_append_input. It waits, and the machine may go meanwhile. */
int machine_record_input(struct machine *machine, const struct input_record *record, uint64_t limit,
			 struct recording_sizes *sizes, struct error *err);

/* What the parts of a replay's run share: its course (run.c), its commands (run_commands.c) and its
 * writes of files (run_files.c). */
#pragma once

#include "control/replay/input_reader.h"
#include "control/replay/replayed_process.h"
#include "control/replay/report.h"

struct replayed_write;

struct run {
	struct sessions *sessions;
	struct broadcasts *broadcasts;
	struct caller caller;
	struct operation fork;
	struct step report; /* its sandbox is the replay */
	struct input_reader inputs;

	struct replayed_process *processes;
	struct replayed_write *writes;
	/* Of the last input that was repeated: when it was recorded, and when that was done. */
	int64_t recorded_at, repeated_at;
};

/* The time between the last input and this one, as it was recorded. */
static inline int64_t run_gap(const struct run *run, const struct input *input)
{
	return greater(input->time_ms - run->recorded_at, 0);
}

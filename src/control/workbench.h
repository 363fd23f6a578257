/* A sandbox that a build works in. It is the caller's like any other, under a policy and in the
 * audit log, but it starts from a bare image or a hidden snapshot. Every wait here ends when the
 * fiber is interrupted. */
#pragma once

#include "control/control.h"
#include "store/builds.h"

struct workbench_plan {
	struct control *control;
	struct caller caller;
	char build_id[ID_SIZE];
	bool is_shared; /* so only admin keys reach it */
	struct resources size;
	json_t *network_policy;
	json_t *secrets; /* for this build alone: each name's value and hosts */
};

/* Zero is one that is not open. */
struct workbench {
	const struct workbench_plan *plan;
	char sandbox_id[ID_SIZE];
};

int workbench_open(struct workbench *bench, const struct workbench_plan *plan,
		   const struct cache_entry *from, struct error *err);
void workbench_clear(struct workbench *bench); /* returns once it is deleted */
int workbenches_clear_old(struct control *control, struct error *err); /* an earlier daemon's */

/* Of any sandbox of the caller's. `entry` gets the snapshot and its image, and is stored. */
int workbench_snapshot(const struct workbench_plan *plan, const char *sandbox_id, bool with_memory,
		       struct cache_entry *entry, struct error *err);

struct bench_process {
	struct id id;
	uint64_t chunks_read;
	bool has_ended;
	int status; /* as a shell gives it */
	bool oom_killed;
};

/* It adds the placeholders of the policy's secrets to the variables. */
int workbench_spawn(struct workbench *bench, struct process_spec *spec,
		    struct bench_process *process, struct error *err);
/* Passes its output on, until it ends or the deadline comes. */
int workbench_follow(struct workbench *bench, struct bench_process *process, int64_t deadline,
		     const struct byte_sink *output, struct error *err);
void workbench_let_go(struct workbench *bench, const struct bench_process *process);
void workbench_kill(struct workbench *bench,
		    const struct bench_process *process); /* with its descendants */

/* What the files that carry out operations share. Each step returns -1 only if it could not even
 * record a failure; it is then run again. */
#pragma once

#include <uthash.h>

#include "control/private.h"

struct runner {
	struct control *control;
	char sandbox_id[ID_SIZE];
	bool kicked;
	bool parked; /* the host goes down, and the rest of its queue waits for the next start */

	UT_hash_handle hh;
};

/* One operation, and its sandbox's record as it is being changed. */
struct job {
	struct runner *runner;
	struct db *db;
	struct node *node;
	struct operation *operation;
	struct sandbox sandbox;
	struct transaction transaction; /* if open, the next record commits it */
	bool must_be_durable;           /* and that one is */
	bool has_reason;                /* the node has said why the sandbox is in its state */
};

int job_record(struct job *job, enum durability durability, struct error *err);
int job_claim(struct job *job, struct error *err); /* as running */
int job_finish(struct job *job, const struct error *failure,
	       struct error *err); /* NULL is success */
/* Sets the state to what the node finds. It removes no disk, whatever that is. */
int job_observe(struct job *job, struct error *err);
int job_change(struct job *job, enum node_change change,
	       struct error *err); /* making room for it */
bool job_began_running(const struct job *job);
bool job_had_its_place(const struct job *job); /* in its quota, which then does not keep it down */
int job_refuse_state(struct job *job, struct error *why);

/* runner_settings.c */
int run_update(struct job *job, struct error *err);

/* runner_snapshots.c */
int run_snapshot(struct job *job, struct error *err);
int run_rollback(struct job *job, struct error *err);
/* For a create from a snapshot. Returns 1 if the snapshot came to nothing, with the reason. */
int prepare_offspring(struct job *job, struct node_source *source, struct error *err);

/* upkeep.c: queues what the sandbox's policies call for now, and notes when to look again. */
int upkeep_tend(struct runner *runner, const struct sandbox *sandbox, struct error *err);

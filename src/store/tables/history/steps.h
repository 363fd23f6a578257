/* The steps of a sandbox's history. A step is open until it has an outcome. */
#pragma once

#include "store/tables/accounts/accounts.h"

enum step_kind {
	STEP_COMMAND,
	STEP_TERMINAL,
	STEP_FILE,
	STEP_STATE,
	STEP_POLICY,
	STEP_SETTINGS,
	STEP_APPROVAL,
	STEP_SNAPSHOT,
	STEP_CHECKPOINT,
	STEP_REWIND,
	STEP_REPLAY,
	STEP_PURGE,
	STEP_KIND_COUNT,
};
extern const char *const step_kind_names[];

enum step_outcome {
	STEP_RUNNING,
	STEP_SUCCEEDED,
	STEP_FAILED,
	STEP_EXITED,
	STEP_SIGNALED,
	STEP_TIMED_OUT,
	STEP_INTERRUPTED, /* by the end of its sandbox, its client or the server */
};
extern const char *const step_outcome_names[];

struct step {
	char sandbox_id[ID_SIZE];
	int64_t number;
	enum step_kind kind;
	enum step_outcome outcome;
	char key_id[ID_SIZE];      /* empty if the server or the guest has caused it */
	char snapshot_id[ID_SIZE]; /* its checkpoint, which may have been thinned out since */
	char failure[512];
	json_t *details; /* by its kind, as the API shows them */
	int64_t created_at, ended_at;

	/* Of a command or a terminal: */
	char process_id[ID_SIZE];
	int64_t exit_code;
	int64_t last_chunk, output_bytes; /* how far its output has been read; the second is also a
					     file's size */
};

static inline bool step_has_process(const struct step *step)
{
	return step->kind == STEP_COMMAND || step->kind == STEP_TERMINAL;
}

static inline bool step_has_exit_code(const struct step *step)
{
	return step->outcome == STEP_EXITED || step->outcome == STEP_SIGNALED ||
	       step->outcome == STEP_TIMED_OUT;
}

void step_clear(struct step *step);
int step_put(struct db *db, const struct step *step, struct error *err);
int step_find(struct db *db, const char *sandbox_id, int64_t number, struct step *step,
	      struct error *err);

struct step_filter {
	const char *kind;     /* NULL for all */
	int64_t above, below; /* the numbers between these */
	bool newest_first;
};
int step_list(struct db *db, const char *sandbox_id, const struct step_filter *filter, size_t limit,
	      struct records *found, struct error *err);
int step_find_open(struct db *db, const char *sandbox_id, const char *process_id, struct step *step,
		   struct error *err);
int step_list_open(struct db *db, const char *sandbox_id, struct records *found, struct error *err);
int step_list_sandboxes_with_open(struct db *db, const char *node_id, struct strings *ids,
				  struct error *err);

/* Finds the newest step up to `number` that may have changed the guest, or that has a checkpoint.
 */
int step_find_last_change(struct db *db, const char *sandbox_id, int64_t number, struct step *step,
			  struct error *err);

/* Each stores some members of a step that exists, and leaves its details alone. */
int step_store_progress(struct db *db, const struct step *step, struct error *err);
int step_store_end(struct db *db, const struct step *step, struct error *err);
int step_store_checkpoint(struct db *db, const struct step *step, struct error *err);

int step_interrupt_processes(struct db *db, const char *sandbox_id, struct error *err);
/* The open steps without a process, which end with the server that was making them. */
int step_interrupt_others(struct db *db, const char *sandbox_id, struct error *err);

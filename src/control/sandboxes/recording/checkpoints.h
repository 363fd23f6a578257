/* The checkpoints of recorded sandboxes. A checkpoint is a hidden snapshot that a step names. It is
 * queued in the transaction that ends its step, and taken after the reply. Whatever would change
 * the guest next waits until the guest has been saved, but not for the rest of the snapshot. */
#pragma once

#include "control/history/history.h"
#include "control/sandboxes/operations.h"

#define CHECKPOINT_FOR_REPLY "waits_for_reply"
#define CHECKPOINT_FOR_INPUT "waits_for_input"
#define CHECKPOINT_FOR_REWIND "before_rewind"
#define CHECKPOINT_FOR_CALLER "requested"

struct checkpoints;
struct checkpoints *checkpoints_new(struct operations *operations);

/* Inside a transaction, after whose commit the caller kicks the sandbox's runner. Gives a stored
 * step a checkpoint, unless the sandbox is not recorded or its queue takes no more. */
int checkpoint_queue(struct db *db, const struct sandbox *sandbox, struct step *step,
		     struct error *err);
/* Likewise for a new step that is only a checkpoint. A full queue is a failure here. */
int checkpoint_queue_step(struct db *db, const struct sandbox *sandbox, const char *cause,
			  const char *key_id, struct step *step, struct error *err);

/* Writes of files come in runs, which share one checkpoint. This queues that for the last run, in
 * a transaction of its own, if it has none yet. */
int checkpoints_catch_up(struct checkpoints *checkpoints, const struct sandbox *sandbox,
			 struct error *err);

/* Returns once no checkpoint that is queued would show a change that is made now. */
int checkpoints_await(struct checkpoints *checkpoints, const struct sandbox *sandbox,
		      struct error *err);
/* For the runner. The second ends what the first has said. */
void checkpoints_note_saved(struct checkpoints *checkpoints, const char *sandbox_id,
			    const char *snapshot_id);
void checkpoints_note_ended(struct checkpoints *checkpoints, const char *snapshot_id);

int check_recorded(const struct sandbox *sandbox, struct error *err);

/* Inside a transaction that queues an operation which needs the snapshot, and so keeps it from
 * being collected: fails if that is a checkpoint which has been thinned out since it was found. */
int check_not_thinned(struct db *db, const char *snapshot_id, struct error *err);

/* Finds the checkpoint that has the sandbox as a step has left it. It may still be being taken. */
int checkpoint_of_step(struct db *db, const struct sandbox *sandbox, int64_t number,
		       struct id *snapshot_id, struct error *err);
/* Finds it too, and waits until it has been taken. With the number 0, it is one of the present,
 * which gets a step of its own unless the newest checkpoint will do. */
int checkpoints_get_ready(struct checkpoints *checkpoints, const struct caller *caller,
			  const struct sandbox *sandbox, int64_t number, struct id *snapshot_id,
			  struct error *err);

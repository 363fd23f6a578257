/* Queries about the checkpoints of a recorded sandbox, which are snapshots of TIER_RECORDING. */
#pragma once

#include "store/tables/sandboxes/snapshots.h"

struct checkpoint {
	char id[ID_SIZE];
	enum snapshot_state state;
	int64_t is_local; /* it is not in the bucket yet */
	int64_t created_at;
};

/* Lists those that have neither failed nor been thinned out, the oldest first. */
int checkpoint_list(struct db *db, const char *sandbox_id, struct records *found,
		    struct error *err);
const struct checkpoint *checkpoint_among(const struct records *listed,
					  const char *id); /* or NULL */

/* Lists those that a queued operation has yet to take. */
int checkpoint_list_pending(struct db *db, const char *sandbox_id, struct strings *ids,
			    struct error *err);

/* Finds the steps nearest to `number` that have a checkpoint. Each is 0 if there is none. */
int checkpoint_find_neighbours(struct db *db, const char *sandbox_id, int64_t number,
			       int64_t *before, int64_t *after, struct error *err);
/* Finds the first step that has this checkpoint, or 0. */
int checkpoint_find_step(struct db *db, const char *sandbox_id, const char *id, int64_t *number,
			 struct error *err);

int checkpoint_mark_stored(struct db *db, const char *id, struct error *err);
int checkpoint_delete_local(struct db *db, const char *sandbox_id, struct error *err);

/* Uploads the checkpoints of a recorded sandbox that is about to leave its node. */
#pragma once

#include "node/remote/remote_store.h"
#include "store/sql/db.h"

struct checkpoint_upload {
	struct id id;     /* empty if all are in the bucket */
	struct id parent; /* the one before it, or empty */
};

/* Finds the oldest checkpoint that is only on this node. */
int checkpoint_upload_find(struct db *db, const char *sandbox_id, struct checkpoint_upload *next,
			   struct error *err);
int checkpoint_upload_run(struct db *db, struct remote_store *remote, const char *sandbox_id,
			  const struct checkpoint_upload *upload, struct error *err);

/* What a runner does besides, in a cluster. A sandbox with a `parcel` is whole in the bucket, and
 * only such a one ever changes nodes. So its node commits the loss of that name before it runs
 * again. On one machine all of this does nothing. */
#pragma once

#include "control/runner.h"

/* Inside the job's transaction: that the record is still as the job found it, and still this
 * node's. */
int custody_check(struct job *job, struct error *err);

/* For a sandbox that is another's, or nobody's: drops what is here of it, unless that may be
 * the only copy of what nobody has deleted, and tells whom it concerns. */
int custody_disown(struct job *job, bool is_recorded, struct error *err);

/* Returns 1 if it has given the sandbox to another node, as this one drains or has no room for it.
 */
int custody_pass_on(struct job *job, const struct records *queue, struct error *err);

/* These leave it to the caller to record the sandbox. Of `failure`, EAGAIN says to try again. */
int custody_fetch_source(struct job *job, const struct node_source *source, struct error *failure);
int custody_fetch(struct job *job, struct error *failure);
int custody_take_up(struct job *job, struct error *failure); /* fetches it, for a change */
int custody_stow(struct job *job, struct error *failure);    /* if it is at rest */
int custody_store_snapshot(struct job *job, const char *snapshot_id, struct error *failure);

int custody_tend(struct job *job, struct error *err); /* stows and records what is still to be */

/* A job is one step of a sandbox's runner: an operation, and the sandbox's record as the operation
 * changes it. Only the runner changes that record once it exists.
 *
 * A `failure` ends the operation and is recorded in it. An `err` means that not even this could be
 * done, and the job is then run again. */
#pragma once

#include "control/egress/contexts.h"
#include "control/sandboxes/handoff.h"
#include "control/sandboxes/idle/timers.h"
#include "control/sandboxes/recording/checkpoints.h"
#include "control/sandboxes/recording/thinning.h"
#include "control/sandboxes/space/reclaimer.h"
#include "control/templates/collector.h"

/* What operations are carried out with. */
struct executor {
	struct db *db;
	struct node *node;
	struct handoff *handoff;
	struct runners *runners;
	struct notifier *notifier;
	struct timers *timers;
	const struct reclaimer *reclaimer;
	struct sandbox_clients *clients;
	struct egress_contexts *egress;
	struct images *images;
	struct collector *collector;
	struct checkpoints *checkpoints;
	struct thinner *thinner;
	int64_t started_at; /* of this server */
};

struct job {
	const struct executor *executor;
	struct runner *runner;
	struct db *db;
	struct node *node;
	struct handoff *handoff;
	struct operation *operation;    /* NULL if the queue is empty */
	struct sandbox sandbox;         /* its id is empty if it has no record */
	struct transaction transaction; /* if it is open, the next job_record commits it */
	bool must_be_durable;           /* whatever durability job_record is asked for */
	bool has_reason;                /* the node has said why the sandbox is in its state */
	bool is_enlarged; /* it is to come up with more vCPUs or memory than it counted for */
};

void job_clear(struct job *job);

/* Each commits the operation and the sandbox's record. */
int job_record(struct job *job, enum durability durability, struct error *err);
int job_begin(struct job *job, struct error *err); /* marks the operation as running */
int job_finish(struct job *job, const struct error *failure,
	       struct error *err); /* NULL is success */

/* Sets the sandbox's state to what the node finds. It removes no disk, whatever that is. */
int job_observe(struct job *job, struct error *err);

/* Asks the node for a change, within the quota, and reclaims memory for it if need be. */
int job_change(struct job *job, enum node_change change, struct error *failure);

/* Gives a running sandbox the disk and the memory that were asked for, as far as it can take them
 * without a boot. The second only logs a failure. */
int job_grow(struct job *job, struct error *failure);
void job_try_grow(struct job *job);

int job_refuse_state(const struct job *job, struct error *failure);
bool job_began_running(const struct job *job);
/* Whether the sandbox counted against its quota before the operation, and so may come up again. */
bool job_has_quota(const struct job *job);
bool job_is_stopping(const struct job *job); /* the server is */
bool job_is_draining(const struct job *job); /* the host is going down */

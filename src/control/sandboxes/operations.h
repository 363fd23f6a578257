/* Submits operations, and waits for them. An operation is on disk before it is acknowledged. */
#pragma once

#include "control/accounts/idempotency.h"
#include "control/common/notifier.h"
#include "control/sandboxes/execution/runners.h"
#include "control/sandboxes/reasons.h"
#include "store/tables/cluster/placement.h"

struct operations {
	struct db *db;
	struct runners *runners;
	struct notifier *notifier;
	const char *node_id;
};

/* A request to change one sandbox, from its idempotency key to its commit. Set `operations`. */
struct submission {
	struct operations *operations;
	struct transaction transaction;
	struct idempotency_record record;
	struct sandbox sandbox;
	char key_id[ID_SIZE]; /* the caller's */
};

/* Begins the transaction, and reads the sandbox, unless `sandbox_id` is NULL because `sandbox` is
 * the draft of a new one. It takes `meaning`.
 * After REQUEST_REPEATED, `operation` is the one that the first request made. */
enum request_status submission_open(struct submission *submission, const struct caller *caller,
				    const struct idempotency *idempotency, const char *sandbox_id,
				    json_t *meaning, struct operation *operation,
				    struct error *err);
/* A new operation on the submission's sandbox, in its caller's name. */
struct operation submission_operation(const struct submission *submission, enum verb verb);
int submission_commit(struct submission *submission, const struct operation *operation,
		      struct error *err);
/* Adds the operation to its sandbox's queue, and commits. `arguments` may be NULL. */
int submission_queue(struct submission *submission, struct operation *operation,
		     const json_t *arguments, struct error *err);
void submission_clear(struct submission *submission);

/* The result for a request that submission_open has not found new. */
static inline int submission_result(enum request_status status)
{
	return status == REQUEST_FAILED ? -1 : 0;
}

/* Queues an operation that nobody asked for, in a transaction of its own. */
int operations_queue_automatic(struct operations *operations, const char *sandbox_id,
			       enum verb verb, enum reason reason, struct operation *operation,
			       struct error *err);

/* Kicks the runners of some of this node's sandboxes. */
int operations_kick(struct operations *operations, enum node_selection which, struct error *err);

/* Reads `operation` again until it has ended. The deadline or an interrupt ends the wait early,
 * which is no failure. */
int operations_wait(struct operations *operations, struct operation *operation, int64_t deadline,
		    struct error *err);

/* Waits likewise, also through an outage of the database, and fails unless the operation has
 * succeeded by then. The error names the verb, and after it `subject` unless that is NULL. */
int operations_await_success(struct operations *operations, struct operation *operation,
			     int64_t deadline, const char *subject, struct error *err);
/* Finds an operation of the caller's, and waits likewise. */
int operations_get(struct operations *operations, const struct caller *caller, const char *id,
		   int64_t deadline, struct operation *operation, struct error *err);

/* A batch of a sandbox's operations, in order. They outlive the sandbox for a while. */
int operations_of_sandbox(struct operations *operations, const struct caller *caller,
			  const char *sandbox_id, int64_t from_place, struct records *found,
			  struct error *err);

#include "control/sandboxes/execution/workflows.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "control/sandboxes/access.h"
#include "control/sandboxes/idle/expiry.h"
#include "control/sandboxes/queue.h"

#define OPERATION_TIMEOUT MINUTES(10)

static const struct idempotency no_key = { 0 };

static int await(struct sandboxes *sandboxes, struct operation *operation, struct error *err)
{
	return operations_await_success(sandboxes->operations, operation,
					deadline_in(OPERATION_TIMEOUT), NULL, err);
}

static int await_create(struct sandboxes *sandboxes, const struct caller *caller,
			struct operation *create, struct error *err)
{
	if (await(sandboxes, create, err) == 0)
		return 0;
	struct operation delete;
	struct error ignored;
	sandboxes_change(sandboxes, caller, &no_key, create->sandbox_id, VERB_DELETE, &delete,
			 &ignored);
	return -1;
}

int workflow_create(struct sandboxes *sandboxes, const struct caller *caller,
		    const struct idempotency *idempotency, const struct sandbox_request *request,
		    struct id *sandbox_id, struct error *err)
{
	struct operation create;
	if (sandboxes_create(sandboxes, caller, idempotency, request, &create, err) < 0)
		return -1;
	text_copy(sandbox_id->text, create.sandbox_id);
	return await_create(sandboxes, caller, &create, err);
}

static int change(struct sandboxes *sandboxes, const struct caller *caller, const char *sandbox_id,
		  enum verb verb, struct error *err)
{
	struct operation operation;
	if (sandboxes_change(sandboxes, caller, &no_key, sandbox_id, verb, &operation, err) == 0)
		return await(sandboxes, &operation, err);
	if (err->kind == ERR_CONFLICT) /* a delete is queued */
		return error_as(err, ERR_NOT_FOUND);
	return -1;
}

int workflow_delete(struct sandboxes *sandboxes, const struct caller *caller,
		    const char *sandbox_id, struct error *err)
{
	return change(sandboxes, caller, sandbox_id, VERB_DELETE, err);
}

int workflow_update(struct sandboxes *sandboxes, const struct caller *caller,
		    const char *sandbox_id, const struct sandbox_update *update, struct error *err)
{
	struct operation operation;
	if (sandboxes_update(sandboxes, caller, &no_key, sandbox_id, update, &operation, err) < 0)
		return -1;
	return await(sandboxes, &operation, err);
}

int workflow_snapshot(struct sandboxes *sandboxes, const struct caller *caller,
		      const char *sandbox_id, const struct snapshot_request *request,
		      struct snapshot *snapshot, struct error *err)
{
	struct operation operation;
	if (snapshots_take(sandboxes, caller, &no_key, sandbox_id, request, &operation, err) < 0 ||
	    await(sandboxes, &operation, err) < 0)
		return -1;
	return snapshots_get(sandboxes, caller, "", operation.snapshot_id, snapshot, err);
}

static int check_guest_answers(struct sandboxes *sandboxes, const struct caller *caller,
			       const char *sandbox_id, struct error *err)
{
	if (access_await(sandboxes, sandbox_id, PLAIN_ACCESS, err) < 0)
		return -1;
	auto_free struct usage_history *answer = xzalloc(sizeof(*answer));
	return sandboxes_recall_usage(sandboxes, caller, sandbox_id, answer, err);
}

int workflow_put_away(struct sandboxes *sandboxes, const struct caller *caller,
		      const char *sandbox_id, const struct put_away_request *request,
		      struct error *err)
{
	if (request->needs_healthy_guest &&
	    check_guest_answers(sandboxes, caller, sandbox_id, err) < 0)
		return -1;
	enum verb verb = request->with_memory ? VERB_SUSPEND : VERB_STOP;
	return change(sandboxes, caller, sandbox_id, verb, err);
}

static int make_run(struct sandboxes *sandboxes, const struct caller *caller,
		    const struct sandbox *sandbox, enum sandbox_state heading, bool with_memory,
		    struct error *err)
{
	if (heading == SANDBOX_RUNNING && sandbox->state == SANDBOX_RUNNING)
		return 0;
	/* For a sandbox that is coming up already, the wake only waits for that. */
	if (heading == SANDBOX_RUNNING || (with_memory && heading != SANDBOX_STOPPED))
		return change(sandboxes, caller, sandbox->id, VERB_WAKE, err);
	if (change(sandboxes, caller, sandbox->id, VERB_STOP, err) < 0)
		return -1;
	return change(sandboxes, caller, sandbox->id, VERB_START, err);
}

enum bring_up workflow_bring_up(struct sandboxes *sandboxes, const struct caller *caller,
				const struct sandbox *sandbox,
				const struct bring_up_request *request, struct error *err)
{
	enum sandbox_state heading;
	struct expiry expiry;
	if (queue_heading(sandboxes->db, sandbox, &heading, err) < 0 ||
	    make_run(sandboxes, caller, sandbox, heading, request->with_memory, err) < 0 ||
	    expiry_get(sandboxes, sandbox, &expiry, err) < 0)
		return BRING_UP_FAILED;

	/* A sandbox without a deadline does not get one by this. */
	bool was_running = heading == SANDBOX_RUNNING;
	const struct expiry_change term = {
		.term_ms = request->term_ms,
		.retention_ms = UNSET,
		.only_lengthens = was_running || expiry.ends_at == NEVER,
	};
	if (expiry_change(sandboxes, caller, sandbox->id, &term, err) < 0)
		return BRING_UP_FAILED;
	return was_running ? WAS_RUNNING : BROUGHT_UP;
}

static int await_child(struct sandboxes *sandboxes, const struct caller *caller,
		       const char *child_id, struct error *err)
{
	scoped(records) operations = { 0 };
	if (operations_of_sandbox(sandboxes->operations, caller, child_id, 0, &operations, err) < 0)
		return -1;
	if (!operations.count)
		return error_set(err, ERR_NOT_FOUND, "the child is gone");
	struct operation *create = operations.items;
	return await_create(sandboxes, caller, create, err);
}

int workflow_fork(struct sandboxes *sandboxes, const struct caller *caller, const char *sandbox_id,
		  const struct fork_request *request, child_visitor *visit, void *context,
		  struct error *err)
{
	struct operation fork;
	json_auto_t *children = NULL;
	if (sandboxes_fork(sandboxes, caller, &no_key, sandbox_id, request, &fork, &children, err) <
	    0)
		return -1;

	struct error failure;
	await(sandboxes, &fork, &failure); /* whatever has failed shows in the children */
	for (size_t i = 0; i < json_array_size(children); i++) {
		const char *child_id = json_string_value(json_array_get(children, i));
		bool runs = await_child(sandboxes, caller, child_id, &failure) == 0;
		visit(context, child_id, runs ? NULL : &failure);
	}
	return 0;
}

/* Carries out operations. A sandbox with work to do has one fiber, which takes its operations in
 * order; it alone changes the sandbox's record once that exists. An operation that a crash cuts
 * short is simply run again. */
#include <uthash.h>

#include "base/log.h"
#include "control/lifecycle.h"
#include "control/policies.h"
#include "control/private.h"
#include "control/tenants.h"

#define EXPIRES_AFTER MINUTES(30)
#define RETRY_AFTER SECONDS(5)
#define ATTEMPTS_MAX 16

struct runner {
	struct control *control;
	char sandbox_id[ID_SIZE];
	bool kicked;
	struct waitq changed;
	UT_hash_handle hh;
};

/* Writes both as one; either may be NULL. */
static int record(struct runner *runner, struct operation *operation, struct sandbox *sandbox,
		  enum durability durability, struct error *err)
{
	struct db *db = runner->control->db;
	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, db, durability, err) < 0)
		return -1;
	if (operation) {
		operation->updated_at = wall_ms();
		if (operation_put(db, operation, err) < 0)
			return -1;
	}
	if (sandbox) {
		sandbox->updated_at = wall_ms();
		bool gone = sandbox->state == SANDBOX_DELETED;
		if ((gone ? sandbox_remove(db, sandbox->id, err) : sandbox_put(db, sandbox, err)) <
		    0)
			return -1;
	}
	if (transaction_commit(&transaction, err) < 0)
		return -1;
	tenant_forget(runner->control, runner->sandbox_id);
	waitq_wake(&runner->changed);
	return 0;
}

/* `failure` is NULL for a success. */
static int finish(struct runner *runner, struct operation *operation, struct sandbox *sandbox,
		  const struct error *failure, struct error *err)
{
	operation->completed_at = wall_ms();
	text_copy(operation->final_state,
		  sandbox_state_names[sandbox ? sandbox->state : SANDBOX_DELETED]);
	if (operation->state != OPERATION_EXPIRED)
		operation->state = failure ? OPERATION_FAILED : OPERATION_SUCCEEDED;
	if (failure) {
		bool ours = failure->kind == ERR_INTERNAL || failure->kind == ERR_TIMEOUT ||
			    failure->kind == ERR_UNAVAILABLE;
		text_copy(operation->error_code,
			  ours ? "operation_failed" : error_code(failure->kind));
		text_copy(operation->error_message, failure->text);
		log_warning("%s %s: %s", verb_names[operation->verb], operation->sandbox_id,
			    failure->text);
	} else {
		log_info("%s %s: done", verb_names[operation->verb], operation->sandbox_id);
	}
	return record(runner, operation, sandbox, DURABLE, err);
}

/* Sets the sandbox's state, in memory, to what the node finds. */
static int observe(struct node *node, struct sandbox *sandbox, struct error *err)
{
	struct node_report report;
	if (node->ops->inspect(node, sandbox->id, &report, err) < 0)
		return -1;
	if (report.state == NODE_CRASHED &&
	    node->ops->change(node, sandbox->id, NODE_KILL, err) < 0)
		return -1;
	if (report.state == NODE_ABSENT &&
	    node->ops->change(node, sandbox->id, NODE_DESTROY, err) < 0)
		return -1;
	if (sandbox->state != SANDBOX_FAILED || report.state != NODE_STOPPED)
		sandbox->state = state_from_node(report.state);
	if (report.vmm[0]) {
		text_copy(sandbox->vmm, report.vmm);
		text_copy(sandbox->accelerator, report.accelerator);
	}
	return 0;
}

static int carry_out(struct node *node, const struct transition *transition,
		     const struct sandbox *sandbox, struct error *err)
{
	if (transition->verb != VERB_CREATE)
		return node->ops->change(node, sandbox->id, transition->change, err);
	struct vm_size size = size_of(&sandbox->resolved);
	return node->ops->create(node, sandbox->id, sandbox->template_digest.hex, &size, err);
}

static int run_transition(struct runner *runner, struct operation *operation,
			  const struct transition *transition, struct sandbox *sandbox,
			  struct error *err)
{
	struct node *node = runner->control->node;
	operation->state = OPERATION_RUNNING;
	operation->attempts++;
	sandbox->state = transition->via;
	/* If this is lost with the machine, the operation is still queued, which is as good. */
	if (record(runner, operation, sandbox, LAZY, err) < 0)
		return -1;

	struct error failure;
	bool done = carry_out(node, transition, sandbox, &failure) == 0;
	bool try_again = runner->control->stopping ||
			 (operation->verb == VERB_DELETE && operation->attempts < ATTEMPTS_MAX);
	if (!done && try_again) {
		*err = failure;
		return -1;
	}
	if (done && transition->to == SANDBOX_DELETED)
		sandbox->state = SANDBOX_DELETED;
	else if (observe(node, sandbox, err) < 0)
		return -1;
	return finish(runner, operation, sandbox, done ? NULL : &failure, err);
}

static void replace_if_given(json_t **member, json_t *value)
{
	if (value) {
		json_decref(*member);
		*member = json_incref(value);
	}
}

/* The policy is on disk before it is enforced, so no restart can bring the old one back. */
static int run_update(struct runner *runner, struct operation *operation, struct sandbox *sandbox,
		      struct error *err)
{
	json_auto_t *arguments = operation_arguments(runner->control->db, operation->id, err);
	if (!arguments)
		return -1;
	json_t *policy = json_object_get(arguments, "network_policy");
	struct error failure;
	if (operation->state == OPERATION_QUEUED &&
	    policies_check_tag(sandbox->network_policy, json_get_text(arguments, "policy_tag"),
			       &failure) < 0)
		return finish(runner, operation, sandbox, &failure, err);

	replace_if_given(&sandbox->metadata, json_object_get(arguments, "metadata"));
	replace_if_given(&sandbox->network_policy, policy);
	operation->state = OPERATION_RUNNING;
	if (record(runner, operation, sandbox, DURABLE, err) < 0)
		return -1;
	struct node *node = runner->control->node;
	bool enforced = !policy || node->ops->enforce(node, sandbox->id, &failure) == 0;
	if (!enforced && runner->control->stopping)
		return error_set(err, ERR_UNAVAILABLE, "the server is stopping");
	return finish(runner, operation, sandbox, enforced ? NULL : &failure, err);
}

static int run_operation(struct runner *runner, struct operation *operation, struct error *err)
{
	struct error refusal;
	enum verb verb = operation->verb;
	if (!operation->started_at && verb != VERB_DELETE &&
	    wall_ms() - operation->created_at > EXPIRES_AFTER) {
		operation->state = OPERATION_EXPIRED;
		error_set(&refusal, ERR_TIMEOUT, "it did not start within 30 minutes");
		return finish(runner, operation, NULL, &refusal, err);
	}
	if (!operation->started_at)
		operation->started_at = wall_ms();

	scoped(sandbox) sandbox = { 0 };
	if (sandbox_find(runner->control->db, operation->sandbox_id, &sandbox, &refusal) < 0) {
		*err = refusal;
		if (refusal.kind != ERR_NOT_FOUND)
			return -1;
		return finish(runner, operation, NULL, verb == VERB_DELETE ? NULL : &refusal, err);
	}
	/* The VMM may have died since the record was written, or with an earlier daemon. */
	bool at_rest = sandbox.state == SANDBOX_RUNNING || sandbox.state == SANDBOX_PAUSED;
	if (at_rest && verb != VERB_DELETE && observe(runner->control->node, &sandbox, err) < 0)
		return -1;
	if (verb == VERB_UPDATE)
		return run_update(runner, operation, &sandbox, err);
	if (sandbox.state == verb_goal(verb))
		return finish(runner, operation, &sandbox, NULL, err);
	const struct transition *transition = transition_for(verb, sandbox.state);
	if (transition)
		return run_transition(runner, operation, transition, &sandbox, err);
	error_set(&refusal, ERR_CONFLICT, "cannot %s a sandbox that is %s", verb_names[verb],
		  sandbox_state_names[sandbox.state]);
	return finish(runner, operation, &sandbox, &refusal, err);
}

static int square_with_node(struct runner *runner, struct error *err)
{
	scoped(sandbox) sandbox = { 0 };
	if (sandbox_find(runner->control->db, runner->sandbox_id, &sandbox, err) < 0)
		return err->kind == ERR_NOT_FOUND ? 0 : -1;
	enum sandbox_state recorded = sandbox.state;
	if (observe(runner->control->node, &sandbox, err) < 0)
		return -1;
	if (sandbox.state == recorded)
		return 0;
	log_warning("%s was %s and is now %s", sandbox.id, sandbox_state_names[recorded],
		    sandbox_state_names[sandbox.state]);
	return record(runner, NULL, &sandbox, DURABLE, err);
}

static int work_through_queue(struct runner *runner, struct error *err)
{
	scoped(records) queue = { 0 };
	if (operation_list_unfinished(runner->control->db, runner->sandbox_id, &queue, err) < 0)
		return -1;
	for (size_t i = 0; i < queue.count; i++)
		if (run_operation(runner, (struct operation *)queue.items + i, err) < 0)
			return -1;
	return square_with_node(runner, err);
}

static void run(void *arg)
{
	struct runner *runner = arg;
	struct control *control = runner->control;
	while (runner->kicked && !control->stopping) {
		runner->kicked = false;
		struct error err;
		if (work_through_queue(runner, &err) == 0 || control->stopping)
			continue;
		log_error("%s: %s; trying again", runner->sandbox_id, err.text);
		runner->kicked = true;
		fiber_sleep(RETRY_AFTER);
	}
	HASH_DEL(control->runners, runner);
	waitq_wake(&runner->changed);
	free(runner);
}

static struct runner *find_runner(struct control *control, const char *sandbox_id)
{
	struct runner *runner;
	HASH_FIND_STR(control->runners, sandbox_id, runner);
	return runner;
}

void runner_kick(struct control *control, const char *sandbox_id)
{
	struct runner *runner = find_runner(control, sandbox_id);
	if (!runner) {
		struct error err;
		runner = xzalloc(sizeof(*runner));
		runner->control = control;
		text_copy(runner->sandbox_id, sandbox_id);
		if (fiber_spawn(run, runner, &err) < 0) {
			log_error("%s: %s; its operations wait for the next one", sandbox_id,
				  err.text);
			free(runner);
			return;
		}
		HASH_ADD_STR(control->runners, sandbox_id, runner);
	}
	runner->kicked = true;
}

bool runner_await_change(struct control *control, const char *sandbox_id, int64_t deadline)
{
	struct runner *runner = find_runner(control, sandbox_id);
	return runner && waitq_wait(&runner->changed, deadline);
}

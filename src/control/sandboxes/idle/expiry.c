#include "control/sandboxes/idle/expiry.h"

#include "base/clock.h"
#include "control/sandboxes/queue.h"

/* Or a short term would end before the request that woke the sandbox. */
#define SHORTEST_AFTER_A_WAKE MINUTES(5)

static const enum verb idle_verbs[] = {
	[IDLE_PAUSE] = VERB_PAUSE,
	[IDLE_SUSPEND] = VERB_SUSPEND,
	[IDLE_STOP] = VERB_STOP,
	[IDLE_DELETE] = VERB_DELETE,
};

int64_t expiry_deadline(const struct expiry *expiry, const struct sandbox *sandbox)
{
	const struct expiry_terms *terms = &expiry->terms;
	switch (sandbox->state) {
	case SANDBOX_RUNNING:
		return expiry->ends_at;
	case SANDBOX_FAILED:
		return terms->ending == VERB_DELETE ? expiry->ends_at : NEVER;
	case SANDBOX_SUSPENDED:
	case SANDBOX_STOPPED:
		return terms->retention_ms ? sandbox->updated_at + terms->retention_ms : NEVER;
	default:
		return NEVER;
	}
}

/* Each idle clock allows the action of the last stage that it has reached, and the mildest of those
 * is taken. */
static struct due due_when_idle(const struct expiry *expiry, const struct idle_policy *policy,
				int64_t now)
{
	struct due due = { .next_at = NEVER };
	enum idle_action reached[IDLE_CLOCK_COUNT] = { 0 };
	for (size_t i = 0; i < policy->stage_count; i++) {
		const struct idle_stage *stage = &policy->stages[i];
		int64_t since =
			stage->clock == COMMAND_IDLE ? expiry->commanded_at : expiry->accessed_at;
		if (since + stage->after_ms <= now)
			reached[stage->clock] = stage->action;
		else
			due.next_at = lesser(due.next_at, since + stage->after_ms);
	}

	enum idle_action action = policy->stage_count ? IDLE_DELETE : IDLE_NONE;
	for (size_t i = 0; i < policy->stage_count; i++)
		action = lesser(action, reached[policy->stages[i].clock]);
	due.reason = action == IDLE_NONE ? REASON_NONE : REASON_IDLE;
	due.verb = idle_verbs[action];
	return due;
}

struct due expiry_due(const struct expiry *expiry, const struct idle_policy *policy,
		      const struct sandbox *sandbox, int64_t now)
{
	struct due due = due_when_idle(expiry, policy, now);
	int64_t deadline = expiry_deadline(expiry, sandbox);
	if (now < deadline) {
		due.next_at = lesser(due.next_at, deadline);
		return due;
	}
	due.reason = REASON_TIMEOUT;
	due.verb = sandbox->state == SANDBOX_RUNNING ? expiry->terms.ending : VERB_DELETE;
	return due;
}

/* A sandbox that has been deleted since it was read has no deadline. */
int expiry_get(struct sandboxes *sandboxes, const struct sandbox *sandbox, struct expiry *expiry,
	       struct error *err)
{
	*expiry = (struct expiry){ .ends_at = NEVER, .terms.ending = VERB_DELETE };
	if (expiry_find(sandboxes->db, sandbox->id, expiry, err) < 0 && err->kind != ERR_NOT_FOUND)
		return -1;
	return 0;
}

static void apply_change(struct expiry *expiry, const struct expiry_change *change)
{
	if (change->retention_ms != UNSET)
		expiry->terms.retention_ms = change->retention_ms;
	if (change->term_ms == UNSET)
		return;
	int64_t ends_at = wall_ms() + change->term_ms;
	if (change->only_lengthens && ends_at <= expiry->ends_at)
		return;
	expiry->terms.term_ms = change->term_ms;
	expiry->ends_at = ends_at;
}

int expiry_change(struct sandboxes *sandboxes, const struct caller *caller, const char *sandbox_id,
		  const struct expiry_change *change, struct error *err)
{
	struct db *db = sandboxes->db;
	scoped(transaction) transaction = { 0 };
	scoped(sandbox) sandbox = { 0 };
	enum sandbox_state heading;
	if (transaction_begin(&transaction, db, DURABLE, sandbox_id, err) < 0 ||
	    sandboxes_get(sandboxes, caller, sandbox_id, &sandbox, err) < 0 ||
	    queue_heading(db, &sandbox, &heading, err) < 0)
		return -1;
	if (heading == SANDBOX_DELETED)
		return error_set(err, ERR_NOT_FOUND, "the sandbox is being deleted");
	if (change->term_ms != UNSET && heading != SANDBOX_RUNNING)
		return refuse_not_running(&sandbox, err);

	struct expiry expiry = { 0 };
	if (expiry_find(db, sandbox_id, &expiry, err) < 0)
		return -1;
	apply_change(&expiry, change);
	if (expiry_put_terms(db, &expiry, err) < 0 || transaction_commit(&transaction, err) < 0)
		return -1;
	runners_kick(sandboxes->operations->runners, sandbox_id); /* to set its timer anew */
	return 0;
}

int expiry_start_term(struct db *db, const char *sandbox_id, const struct expiry_terms *terms,
		      struct error *err)
{
	struct expiry expiry = { .ends_at = wall_ms() + terms->term_ms, .terms = *terms };
	text_copy(expiry.sandbox_id, sandbox_id);
	return expiry_put_terms(db, &expiry, err);
}

int expiry_restart_term(struct db *db, const char *sandbox_id, enum verb verb, struct error *err)
{
	struct expiry expiry = { 0 };
	if (expiry_find(db, sandbox_id, &expiry, err) < 0)
		return -1;
	if (expiry.ends_at == NEVER)
		return 0;
	int64_t shortest_ms = verb == VERB_CREATE ? 0 : SHORTEST_AFTER_A_WAKE;
	expiry.ends_at = wall_ms() + greater(expiry.terms.term_ms, shortest_ms);
	return expiry_put_terms(db, &expiry, err);
}

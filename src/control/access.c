#include "control/access.h"

#include "control/idle_policy.h"
#include "control/news.h"
#include "control/queue.h"
#include "store/activity.h"

#define COMING_UP_WAIT MINUTES(1)
#define NOTED_AT_MOST_EVERY 200

/* Whether it needs a wake, and may have one. Returns as queue_heading does. */
static int plan(struct db *db, const struct sandbox *sandbox, enum access_kind kind,
		enum sandbox_state *heading, bool *wake, struct error *err)
{
	struct idle_policy policy;
	*wake = false;
	int changes = queue_heading(db, sandbox, heading, err);
	if (changes < 0 || (*heading != SANDBOX_PAUSED && *heading != SANDBOX_SUSPENDED))
		return changes;
	/* It resumes by itself. Waking it for each call would use up the host's last room. */
	if (!changes && sandbox_awaits_room(sandbox)) {
		*heading = SANDBOX_RUNNING;
		return 1;
	}
	if (kind == PASSIVE_ACCESS)
		return changes;
	if (idle_policy_parse(sandbox->idle_policy, &policy, err) < 0)
		return -1;
	*wake = policy.wakes_on_access || (policy.wakes_on_command && kind == COMMAND_ACCESS);
	return changes;
}

int access_admit(struct db *db, const struct sandbox *sandbox, enum access_kind kind, bool *woken,
		 struct error *err)
{
	enum sandbox_state heading;
	if (plan(db, sandbox, kind, &heading, woken, err) < 0)
		return -1;
	if (!*woken && heading != SANDBOX_RUNNING && sandbox->state != SANDBOX_RUNNING)
		return refuse_not_running(sandbox, err);
	struct operation wake = operation_new(sandbox, VERB_WAKE);
	wake.automatic = true;
	if (*woken && queue_add(db, &wake, NULL, err) < 0)
		return -1;
	return activity_note(db, sandbox->id, wall_ms(), kind == COMMAND_ACCESS ? wall_ms() : 0,
			     err);
}

/* Not noting an access is better than refusing it, as on a full disk. */
void access_note(struct db *db, const char *sandbox_id)
{
	scoped(transaction) transaction = { 0 };
	struct activity activity = { 0 };
	struct error err;
	if (activity_find(db, sandbox_id, &activity, &err) == 0 &&
	    wall_ms() - activity.accessed_at >= NOTED_AT_MOST_EVERY &&
	    transaction_begin_about(&transaction, db, LAZY, sandbox_id, &err) == 0 &&
	    activity_note(db, sandbox_id, wall_ms(), 0, &err) == 0)
		transaction_commit(&transaction, &err);
}

/* A wake that has failed since the call began is the answer, rather than a reason for another. */
static int check_last_wake(struct db *db, const char *sandbox_id, int64_t since, struct error *err)
{
	struct operation last = { 0 };
	if (operation_find_last(db, sandbox_id, &last, err) < 0)
		return -1;
	if (last.verb != VERB_WAKE || last.state != OPERATION_FAILED || last.completed_at < since)
		return 0;
	return error_set(err, operation_failure_kind(&last, ERR_CONFLICT),
			 "the sandbox did not wake: %s", last.error_message);
}

int access_await(struct control *control, const char *sandbox_id, enum access_kind kind,
		 struct error *err)
{
	struct db *db = control->db;
	scoped(sandbox) sandbox = { 0 };
	int64_t began = wall_ms(), deadline = deadline_in(COMING_UP_WAIT);
	access_note(db, sandbox_id);
	for (;;) {
		enum sandbox_state heading;
		bool wake;
		struct operation operation;
		struct news_mark mark = news_mark(sandbox_id);
		int changes = sandbox_find(db, sandbox_id, &sandbox, err) < 0
				      ? -1
				      : plan(db, &sandbox, kind, &heading, &wake, err);
		if (changes < 0)
			return -1;
		if ((wake || heading == SANDBOX_RUNNING || sandbox.state == SANDBOX_RUNNING) &&
		    check_held_here(control, &sandbox, err) < 0)
			return -1;
		if (wake && (check_last_wake(db, sandbox_id, began, err) < 0 ||
			     queue_automatic(control, sandbox_id, VERB_WAKE, &operation, err) < 0))
			return -1;
		if (!wake && sandbox.state == SANDBOX_RUNNING &&
		    !(changes && heading == SANDBOX_RUNNING))
			return 0;
		/* With news, the record and the queue may be of different moments. */
		if (!wake && heading != SANDBOX_RUNNING && !news_since(mark))
			return refuse_not_running(&sandbox, err);
		if (!wake)
			news_await(control, mark, deadline);
		if (now_ms() > deadline || fiber_interrupted())
			return error_set(err, ERR_TIMEOUT, "the sandbox is still %s%s%s",
					 sandbox_state_names[sandbox.state],
					 sandbox.reason[0] ? ": " : "", sandbox.reason);
	}
}

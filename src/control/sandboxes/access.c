#include "control/sandboxes/access.h"

#include "base/fiber.h"
#include "control/common/error_codes.h"
#include "control/sandboxes/idle/idle_policy.h"
#include "control/sandboxes/queue.h"
#include "store/tables/sandboxes/expiry.h"

#define COMING_UP_WAIT MINUTES(1)
#define NOTED_AT_MOST_EVERY 200

enum readiness {
	READINESS_UNKNOWN = -1,
	IS_RUNNING,
	IS_COMING_UP, /* by an operation that is queued or under way */
	NEEDS_WAKE,
	STAYS_DOWN,
};

static int policy_wakes(const struct sandbox *sandbox, enum access_kind kind, bool *wakes,
			struct error *err)
{
	struct idle_policy policy;
	*wakes = false;
	if (kind == PASSIVE_ACCESS)
		return 0;
	if (idle_policy_parse(sandbox->idle_policy, &policy, err) < 0)
		return -1;
	*wakes = policy.wakes_on_access || (policy.wakes_on_command && kind == COMMAND_ACCESS);
	return 0;
}

static enum readiness readiness_of(struct db *db, const struct sandbox *sandbox,
				   enum access_kind kind, struct error *err)
{
	enum sandbox_state heading;
	int changes = queue_heading(db, sandbox, &heading, err);
	if (changes < 0)
		return READINESS_UNKNOWN;
	if (heading == SANDBOX_RUNNING)
		return sandbox->state == SANDBOX_RUNNING && !changes ? IS_RUNNING : IS_COMING_UP;
	/* This one resumes by itself. Waking it for each call would use up the host's last room. */
	if (!changes && sandbox_awaits_room(sandbox))
		return IS_COMING_UP;

	bool is_asleep = heading == SANDBOX_PAUSED || heading == SANDBOX_SUSPENDED;
	bool wakes = false;
	if (is_asleep && policy_wakes(sandbox, kind, &wakes, err) < 0)
		return READINESS_UNKNOWN;
	if (wakes)
		return NEEDS_WAKE;
	return sandbox->state == SANDBOX_RUNNING ? IS_RUNNING : STAYS_DOWN;
}

int access_admit(struct db *db, const struct sandbox *sandbox, enum access_kind kind, bool *woken,
		 struct error *err)
{
	enum readiness readiness = readiness_of(db, sandbox, kind, err);
	if (readiness == READINESS_UNKNOWN)
		return -1;
	if (readiness == STAYS_DOWN)
		return refuse_not_running(sandbox, err);
	*woken = readiness == NEEDS_WAKE;
	if (*woken) {
		struct operation wake = operation_new(sandbox, VERB_WAKE);
		wake.automatic = true;
		if (queue_add(db, &wake, NULL, err) < 0)
			return -1;
	}
	int64_t now = wall_ms();
	return expiry_note_use(db, sandbox->id, now, kind == COMMAND_ACCESS ? now : 0, err);
}

/* Errors are ignored: not noting an access is better than refusing it, as on a full disk. */
void access_note(struct db *db, const char *sandbox_id)
{
	struct expiry expiry = { 0 };
	struct error ignored;
	if (expiry_find(db, sandbox_id, &expiry, &ignored) < 0)
		return;
	if (wall_ms() - expiry.accessed_at < NOTED_AT_MOST_EVERY)
		return;
	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, db, LAZY, sandbox_id, &ignored) < 0 ||
	    expiry_note_use(db, sandbox_id, wall_ms(), 0, &ignored) < 0)
		return;
	transaction_commit(&transaction, &ignored);
}

/* A wake that has failed since `began` is the answer, rather than a reason for another. */
static int queue_wake(struct sandboxes *sandboxes, const char *sandbox_id, int64_t began,
		      struct error *err)
{
	struct operation last = { 0 };
	if (operation_find_last(sandboxes->db, sandbox_id, &last, err) < 0)
		return -1;
	if (last.verb == VERB_WAKE && last.state == OPERATION_FAILED && last.completed_at >= began)
		return error_set(err, operation_failure_kind(&last, ERR_CONFLICT),
				 "the sandbox did not wake: %s", last.error_message);
	struct operation wake;
	return operations_queue_automatic(sandboxes->operations, sandbox_id, VERB_WAKE, REASON_NONE,
					  &wake, err);
}

int access_await(struct sandboxes *sandboxes, const char *sandbox_id, enum access_kind kind,
		 struct error *err)
{
	struct notifier *notifier = sandboxes->operations->notifier;
	int64_t began = wall_ms();
	int64_t deadline = deadline_in(COMING_UP_WAIT);
	access_note(sandboxes->db, sandbox_id);
	for (;;) {
		struct change_mark mark = notifier_mark(notifier, sandbox_id);
		scoped(sandbox) sandbox = { 0 };
		if (sandbox_find(sandboxes->db, sandbox_id, &sandbox, err) < 0)
			return -1;
		enum readiness readiness = readiness_of(sandboxes->db, &sandbox, kind, err);
		if (readiness == READINESS_UNKNOWN)
			return -1;
		if (readiness != STAYS_DOWN &&
		    handoff_require(sandboxes->handoff, &sandbox, err) < 0)
			return -1;
		if (readiness == IS_RUNNING)
			return 0;
		/* After a change, the record and the queue may be of different moments. */
		if (readiness == STAYS_DOWN && !change_mark_is_stale(mark))
			return refuse_not_running(&sandbox, err);

		if (readiness != NEEDS_WAKE)
			notifier_wait(notifier, mark, deadline);
		else if (queue_wake(sandboxes, sandbox_id, began, err) < 0)
			return -1;
		if (now_ms() > deadline || fiber_interrupted())
			return error_set(err, ERR_TIMEOUT, "the sandbox is still %s%s%s",
					 sandbox_state_names[sandbox.state],
					 sandbox.reason[0] ? ": " : "", sandbox.reason);
	}
}

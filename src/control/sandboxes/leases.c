#include "control/sandboxes/leases.h"

#include "control/sandboxes/queue.h"
#include "control/sandboxes/reasons.h"
#include "store/tables/activity.h"

/* Or a short term would end before the request that woke the sandbox. */
#define SHORTEST_AFTER_A_WAKE MINUTES(5)

static int put_and_reconsider(struct db *db, const struct lease *lease, struct error *err)
{
	if (lease_put(db, lease, err) < 0)
		return -1;
	return activity_set_due(db, lease->sandbox_id, 0, err);
}

int lease_grant(struct db *db, const struct lease *terms, const char *sandbox_id, struct error *err)
{
	if (!terms)
		return 0;
	struct lease lease = *terms;
	text_copy(lease.sandbox_id, sandbox_id);
	lease.ends_at = wall_ms() + lease.term_ms;
	return lease_put(db, &lease, err);
}

int lease_note_coming_up(struct db *db, const char *sandbox_id, enum verb verb, struct error *err)
{
	scoped(lease) lease = { 0 };
	if (lease_find(db, sandbox_id, &lease, err) < 0)
		return -1;
	if (lease.ends_at == NEVER)
		return 0;
	lease.ends_at =
		wall_ms() + greater(lease.term_ms, verb == VERB_CREATE ? 0 : SHORTEST_AFTER_A_WAKE);
	return put_and_reconsider(db, &lease, err);
}

int lease_replace_notes(struct db *db, const char *sandbox_id, json_t *members, struct error *err)
{
	scoped(lease) lease = { 0 };
	if (lease_find(db, sandbox_id, &lease, err) < 0)
		return -1;
	json_object_update(lease.notes, members);
	return lease_put(db, &lease, err);
}

int64_t lease_due(const struct lease *lease, const struct sandbox *sandbox, enum verb *verb)
{
	bool is_put_away = sandbox->state == SANDBOX_SUSPENDED || sandbox->state == SANDBOX_STOPPED;
	*verb = sandbox->state == SANDBOX_RUNNING ? lease->ending : VERB_DELETE;
	if (sandbox->state == SANDBOX_RUNNING ||
	    (sandbox->state == SANDBOX_FAILED && lease->ending == VERB_DELETE))
		return lease->ends_at;
	return is_put_away && lease->retention_ms ? sandbox->updated_at + lease->retention_ms
						  : NEVER;
}

int leases_change(struct sandboxes *sandboxes, const struct caller *caller, const char *sandbox_id,
		  const struct lease_change *change, struct error *err)
{
	scoped(transaction) transaction = { 0 };
	scoped(sandbox) sandbox = { 0 };
	scoped(lease) lease = { 0 };
	enum sandbox_state heading;
	if (transaction_begin(&transaction, sandboxes->db, DURABLE, err) < 0 ||
	    sandboxes_get(sandboxes, caller, sandbox_id, &sandbox, err) < 0 ||
	    queue_heading(sandboxes->db, &sandbox, &heading, err) < 0 ||
	    lease_find(sandboxes->db, sandbox_id, &lease, err) < 0)
		return -1;
	if (heading == SANDBOX_DELETED)
		return error_set(err, ERR_NOT_FOUND, "the sandbox is being deleted");
	if (change->term_ms != UNSET && heading != SANDBOX_RUNNING)
		return refuse_not_running(&sandbox, err);

	if (change->term_ms != UNSET &&
	    !(change->only_lengthens && wall_ms() + change->term_ms <= lease.ends_at)) {
		lease.term_ms = change->term_ms;
		lease.ends_at = wall_ms() + change->term_ms;
	}
	if (change->retention_ms != UNSET)
		lease.retention_ms = change->retention_ms;
	if (put_and_reconsider(sandboxes->db, &lease, err) < 0)
		return -1;
	return transaction_commit(&transaction, err);
}

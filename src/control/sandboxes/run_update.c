#include "control/sandboxes/run_update.h"

#include "base/clock.h"

#include "store/tables/expiry.h"

static void replace_if_given(json_t **member, const json_t *arguments, const char *key)
{
	json_t *value = json_object_get(arguments, key);
	if (value)
		json_replace(member, value);
}

static int restart_idle_clocks(struct db *db, const char *sandbox_id, struct error *err)
{
	if (expiry_note_use(db, sandbox_id, wall_ms(), wall_ms(), err) < 0)
		return -1;
	return expiry_set_due(db, sandbox_id, 0, err);
}

/* A policy is on disk before it is enforced, so no restart can bring the old one back. */
static int enforce_policy(struct job *job, struct error *err)
{
	if (job_begin(job, err) < 0)
		return -1;
	struct error failure;
	if (job->node->ops->enforce(job->node, job->sandbox.id, &failure) < 0)
		return job_finish(job, &failure, err);
	return job_finish(job, NULL, err);
}

int run_update(struct job *job, struct error *err)
{
	struct sandbox *sandbox = &job->sandbox;
	json_auto_t *arguments = operation_arguments(job->db, job->operation->id, err);
	if (!arguments)
		return -1;
	const char *expected_tag = json_get_text(arguments, "policy_tag");
	struct error failure;
	if (job->operation->state == OPERATION_QUEUED &&
	    policies_check_tag(sandbox->network_policy, expected_tag, &failure) < 0)
		return job_finish(job, &failure, err);

	replace_if_given(&sandbox->metadata, arguments, "metadata");
	replace_if_given(&sandbox->network_policy, arguments, "network_policy");
	replace_if_given(&sandbox->idle_policy, arguments, "idle_policy");
	replace_if_given(&sandbox->snapshot_schedule, arguments, "snapshot_schedule");
	if (transaction_begin(&job->transaction, job->db, DURABLE, err) < 0)
		return -1;
	if (json_object_get(arguments, "idle_policy") &&
	    restart_idle_clocks(job->db, sandbox->id, err) < 0)
		return -1;

	if (json_object_get(arguments, "network_policy"))
		return enforce_policy(job, err);
	return job_finish(job, NULL, err);
}

/* Operations that change a sandbox's settings, and not its machine. */
#include "control/leases.h"
#include "control/policies.h"
#include "control/runner.h"
#include "store/activity.h"

static void replace_if_given(json_t **member, const json_t *arguments, const char *key)
{
	json_t *value = json_object_get(arguments, key);
	if (value)
		replace_json(member, value);
}

/* A policy is on disk before it is enforced, so no restart can bring the old one back. */
int run_update(struct job *job, struct error *err)
{
	struct sandbox *sandbox = &job->sandbox;
	json_auto_t *arguments = operation_arguments(job->db, job->operation->id, err);
	if (!arguments)
		return -1;
	struct error failure;
	if (job->operation->state == OPERATION_QUEUED &&
	    policies_check_tag(sandbox->network_policy, json_get_text(arguments, "policy_tag"),
			       &failure) < 0)
		return job_finish(job, &failure, err);

	replace_if_given(&sandbox->metadata, arguments, "metadata");
	replace_if_given(&sandbox->network_policy, arguments, "network_policy");
	replace_if_given(&sandbox->idle_policy, arguments, "idle_policy");
	replace_if_given(&sandbox->snapshot_schedule, arguments, "snapshot_schedule");
	if (transaction_begin(&job->transaction, job->db, DURABLE, err) < 0 ||
	    (json_object_get(arguments, "idle_policy") &&
	     (activity_note(job->db, sandbox->id, wall_ms(), wall_ms(), err) < 0 ||
	      activity_set_due(job->db, sandbox->id, 0, err) < 0)))
		return -1;
	json_t *notes = json_object_get(arguments, "lease_notes");
	if (notes && lease_replace_notes(job->db, sandbox->id, notes, err) < 0)
		return -1;
	if (!json_object_get(arguments, "network_policy"))
		return job_finish(job, NULL, err);
	if (job_claim(job, err) < 0)
		return -1;
	return job_finish(job,
			  job->node->ops->enforce(job->node, sandbox->id, &failure) == 0 ? NULL
											 : &failure,
			  err);
}

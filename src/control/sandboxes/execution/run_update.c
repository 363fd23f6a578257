#include "control/sandboxes/execution/run_update.h"

#include "base/clock.h"
#include "control/common/limits.h"

#include "store/tables/sandboxes/expiry.h"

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

/* Of two resizes in the queue, the second may ask for less disk than the first has given. */
static void note_size(struct sandbox *sandbox, const json_t *asked)
{
	struct resources size = {
		.vcpu = json_get_int(asked, "vcpu"),
		.memory_mib = json_get_int(asked, "memory_mib"),
		.disk_mib = json_get_int(asked, "disk_mib"),
	};
	if (size.disk_mib < resources_after_start(sandbox).disk_mib)
		size.disk_mib = 0;
	sandbox->requested = resources_over(&size, &sandbox->requested);
	if (sandbox->state == SANDBOX_STOPPED)
		sandbox->resolved = resources_after_start(sandbox);
}

/* Before a restart the size is left to the boot, which needs nothing of the guest that runs now. */
static bool grows_now(const struct job *job, const json_t *arguments)
{
	if (job->operation->verb != VERB_RESIZE || json_get_bool(arguments, "restart"))
		return false;
	return job->sandbox.state == SANDBOX_RUNNING;
}

static int apply_on_node(struct job *job, const json_t *arguments, struct error *failure)
{
	if (json_object_get(arguments, "network_policy") &&
	    job->node->ops->enforce(job->node, job->sandbox.id, failure) < 0)
		return -1;
	if (grows_now(job, arguments))
		return job_grow(job, failure);
	return 0;
}

/* The settings are on disk before the node gets them, so no crash can bring the old ones back. */
static int record_and_apply(struct job *job, const json_t *arguments, struct error *err)
{
	if (job_begin(job, err) < 0)
		return -1;
	struct error failure;
	if (apply_on_node(job, arguments, &failure) < 0)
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
	if (job->operation->verb == VERB_RESIZE)
		note_size(sandbox, json_object_get(arguments, "resources"));
	if (transaction_begin(&job->transaction, job->db, DURABLE, sandbox->id, err) < 0)
		return -1;
	if (json_object_get(arguments, "idle_policy") &&
	    restart_idle_clocks(job->db, sandbox->id, err) < 0)
		return -1;

	if (json_object_get(arguments, "network_policy") || grows_now(job, arguments))
		return record_and_apply(job, arguments, err);
	return job_finish(job, NULL, err);
}

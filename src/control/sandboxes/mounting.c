#include "control/sandboxes/mounting.h"

#include "base/log.h"
#include "control/sandboxes/queue.h"
#include "control/volumes/mounts.h"

static int apply(struct db *db, struct sandbox *sandbox, enum verb verb, const json_t *mount,
		 struct error *err)
{
	const char *path = json_get_text(mount, "mount");
	if (check_mount_path(path, err) < 0)
		return -1;
	if (verb == VERB_UNMOUNT)
		return mounts_remove(sandbox, path, err);
	json_auto_t *requested = json_pack("[O]", mount);
	return mounts_add(db, sandbox, requested, sandbox->node_id, err);
}

/* The change is tried on a copy of the record, so that a request which cannot work is refused. */
int sandboxes_change_mounts(struct sandboxes *sandboxes, const struct caller *caller,
			    const struct idempotency *idempotency, const char *id, enum verb verb,
			    json_t *mount, struct operation *operation, struct error *err)
{
	scoped(submission) submission = { sandboxes->operations };
	enum request_status status = submission_open(&submission, caller, idempotency, id,
						     json_pack("[sO]", id, mount), operation, err);
	if (status != REQUEST_NEW)
		return submission_result(status);
	if (apply(sandboxes->db, &submission.sandbox, verb, mount, err) < 0)
		return -1;
	*operation = submission_operation(&submission, verb);
	return submission_queue(&submission, operation, mount, err);
}

static int undo_mount(struct job *job, const json_t *mount, struct error *err)
{
	struct error failure;
	if (mounts_remove(&job->sandbox, json_get_text(mount, "mount"), &failure) < 0)
		return 0;
	if (job_record(job, DURABLE, err) < 0)
		return -1;
	if (job->node->ops->remount(job->node, job->sandbox.id, &failure) < 0)
		log_warning("%s: %s", job->sandbox.id, failure.text);
	return 0;
}

/* The node reads the mounts from the record, and a volume that the record names cannot be deleted.
 * So the record changes first, together with the mark that the operation has begun. */
int run_mounting(struct job *job, struct error *err)
{
	const struct operation *operation = job->operation;
	json_auto_t *mount = operation_arguments(job->db, operation->id, err);
	if (!mount ||
	    transaction_begin(&job->transaction, job->db, DURABLE, job->sandbox.id, err) < 0)
		return -1;
	struct error failure;
	if (operation->state == OPERATION_QUEUED &&
	    apply(job->db, &job->sandbox, operation->verb, mount, &failure) < 0)
		return job_finish(job, &failure, err);
	if (job_begin(job, err) < 0)
		return -1;
	if (job->node->ops->remount(job->node, job->sandbox.id, &failure) == 0)
		return job_finish(job, NULL, err);
	if (operation->verb == VERB_MOUNT && undo_mount(job, mount, err) < 0)
		return -1;
	return job_finish(job, &failure, err);
}

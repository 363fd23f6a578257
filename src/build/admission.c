#include "build/admission.h"

#include <errno.h>

#include "build/job_log.h"
#include "control/accounts/quotas.h"

/* Room comes free on any node of a cluster, and by a change of the quota, so a build polls. */
#define TRIED_EVERY 500
/* Builds that each hold one sandbox and need a second may be waiting for each other. */
#define SECOND_SANDBOX_TIMEOUT MINUTES(10)

/* Whether other sandboxes hold the room. A full disk does not count, since it may stay full. */
static bool is_worth_waiting(struct node *node, const struct error *refusal)
{
	if (refusal->cause == &quota_is_used_up)
		return true;
	if (refusal->kind != ERR_CAPACITY)
		return false;
	struct node_info info;
	node_describe(node, &info);
	return refusal->errnum == ENOMEM || (info.ready && info.sandboxes >= info.max_sandboxes);
}

/* Returns false if the build is ended meanwhile. */
static bool await_next_try(struct build_job *job)
{
	build_queue_give_up_turn(job->queue, &job->place);
	if (!fiber_sleep(TRIED_EVERY))
		return false;
	build_queue_ask_for_turn(job->queue, &job->place);
	return build_queue_await_turn(job->queue, &job->place);
}

int admission_open_sandbox(struct build_job *job, const struct build_sandbox_spec *spec,
			   struct build_sandbox *sandbox, const struct cache_entry *from,
			   struct error *err)
{
	const struct open_stages *stages = &job->stages;
	int64_t deadline = stages->busy ? deadline_in(SECOND_SANDBOX_TIMEOUT) : NEVER;
	bool has_waited = false;
	while (build_sandbox_open(sandbox, spec, from, err) < 0) {
		if (!is_worth_waiting(job->parts->node, err))
			return -1;
		build_sandbox_clear(sandbox);
		if (stages->close_idle && stages->close_idle(stages->context))
			continue;
		/* The step holds a place in the quota already, and cannot give that up to wait. */
		if (stages->busy && err->cause == &quota_is_used_up) {
			sandbox->ignores_quota = true;
			continue;
		}
		if (now_ms() > deadline)
			return error_wrap(err, "the step needs a second sandbox");
		if (!has_waited)
			job_log_line(job, "waiting for room: %s", err->text);
		has_waited = true;
		reclaimer_make_room(job->parts->sandboxes->reclaimer, &spec->size, err);
		if (!await_next_try(job))
			return -1;
	}
	return 0;
}

#include "base/parallel.h"

#include "base/task.h"

struct job {
	parallel_stepper *step;
	void *context;
	struct error *err; /* the first failure */
	size_t working;
	bool has_failed;
	struct waitq changed;
};

static void fail(struct job *job, const struct error *why)
{
	if (!job->has_failed)
		*job->err = *why;
	job->has_failed = true;
}

static void work(void *arg)
{
	struct job *job = arg;
	struct error err;
	enum parallel_step step = PARALLEL_STEP_DONE;
	while (step == PARALLEL_STEP_DONE && !job->has_failed)
		step = job->step(job->context, &err);
	if (step == PARALLEL_FAILED)
		fail(job, &err);
	job->working--;
	waitq_wake(&job->changed);
}

int parallel_run(size_t width, parallel_stepper *step, void *context, struct error *err)
{
	struct job job = { step, context, err, .working = lesser(width, PARALLEL_MAX) };
	struct task tasks[PARALLEL_MAX] = { 0 };
	struct error why;
	for (size_t i = 0; i < job.working; i++)
		if (task_start(&tasks[i], work, &job, &why) < 0)
			fail(&job, &why);
	while (job.working && !job.has_failed) {
		waitq_wait(&job.changed, NEVER);
		if (fiber_check_interrupt(&why) < 0)
			fail(&job, &why);
	}
	FOREACH(task, tasks)
		if (task->is_running && task->fiber)
			fiber_interrupt(task->fiber);
	FOREACH(task, tasks)
		task_clear(task);
	return job.has_failed ? -1 : 0;
}

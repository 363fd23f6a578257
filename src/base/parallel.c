#include "base/parallel.h"

#include "base/task.h"

struct crew {
	int (*step)(void *, struct error *);
	void *context;
	struct error *err;
	size_t working;
	bool has_failed;
	struct waitq changed;
};

static void fail(struct crew *crew, const struct error *why)
{
	if (!crew->has_failed)
		*crew->err = *why;
	crew->has_failed = true;
}

static void work(void *arg)
{
	struct crew *crew = arg;
	struct error err;
	int result = 1;
	while (result > 0 && !crew->has_failed)
		result = crew->step(crew->context, &err);
	if (result < 0)
		fail(crew, &err);
	crew->working--;
	waitq_wake(&crew->changed);
}

int parallel_run(size_t size, int (*step)(void *context, struct error *), void *context,
		 struct error *err)
{
	struct crew crew = { step, context, err, lesser(size, PARALLEL_MAX) };
	struct task members[PARALLEL_MAX] = { 0 };
	struct error why;
	for (size_t i = 0; i < crew.working; i++)
		if (task_start(&members[i], work, &crew, &why) < 0)
			fail(&crew, &why);
	while (crew.working && !crew.has_failed) {
		waitq_wait(&crew.changed, NEVER);
		if (fiber_check_interrupt(&why) < 0)
			fail(&crew, &why);
	}
	FOREACH(member, members)
		if (member->is_running && member->fiber)
			fiber_interrupt(member->fiber);
	FOREACH(member, members)
		task_clear(member);
	return crew.has_failed ? -1 : 0;
}

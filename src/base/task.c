#include "base/task.h"

static void run(void *arg)
{
	struct task *task = arg;
	task->fiber = fiber_self();
	if (!task->is_unwanted)
		task->body(task->arg);
	task->is_running = false;
	waitq_wake(&task->ended);
}

int task_start(struct task *task, void (*body)(void *), void *arg, struct error *err)
{
	*task = (struct task){ body, arg };
	if (fiber_spawn(run, task, err) < 0)
		return -1;
	task->is_running = true;
	return 0;
}

bool task_await(struct task *task, int64_t deadline)
{
	while (task->is_running && waitq_wait(&task->ended, deadline))
		continue;
	return !task->is_running;
}

void task_cancel(struct task *task)
{
	if (!task->is_unwanted && task->is_running && task->fiber)
		fiber_interrupt(task->fiber);
	task->is_unwanted = true;
}

void task_clear(struct task *task)
{
	task_cancel(task);
	while (task->is_running)
		waitq_wait_regardless(&task->ended);
}

/* A fiber that works beside the one that started it, and does not outlive that one's scope. */
#pragma once

#include "base/fiber.h"

/* A zeroed task is not running. */
struct task {
	void (*body)(void *);
	void *arg;
	struct fiber *fiber;
	bool is_running, is_unwanted;
	struct waitq ended;
};

int task_start(struct task *task, void (*body)(void *), void *arg, struct error *err);
bool task_await(struct task *task, int64_t deadline); /* false on a time-out or interrupt */
void task_cancel(struct task *task);                  /* interrupts it, once */
void task_clear(struct task *task);                   /* likewise, and waits for its end */

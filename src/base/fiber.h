/* Fibers over libuv, so that multi-step I/O reads top to bottom.
 *
 * All fibers share one thread and switch only inside a call that waits. After such a call,
 * anything not owned or counted by this fiber may be gone. */
#pragma once

#include <uv.h>

#include "base/clock.h"
#include "base/error.h"

struct fiber;

/* Runs `main` as the first fiber and returns its result once the workers are idle. Fibers that
 * still wait are abandoned. */
int fiber_run(int (*main)(void *), void *arg);
uv_loop_t *fiber_loop(void);

int fiber_spawn(void (*body)(void *), void *arg, struct error *err);
struct fiber *fiber_self(void);
void fiber_drop_spare_stacks(void);
bool fiber_sleep(int64_t ms); /* false if interrupted */

void fiber_yield(void); /* lets every fiber that is ready have its turn first */
void fiber_share(void); /* yields if the caller has had the thread for long; for loops over input */

/* Runs blocking work on a worker thread. It cannot be interrupted. */
int fiber_offload(int (*work)(void *arg, struct error *), void *arg, struct error *err);

/* While a fiber is interrupted, its sleeps and queue waits fail at once. */
void fiber_interrupt(struct fiber *fiber);
bool fiber_interrupted(void);
void fiber_clear_interrupt(void);

/* For long loops: calls fiber_share, and then fails if the fiber is interrupted. */
int fiber_check_interrupt(struct error *err);

/* Fibers that wait for something to change. Zero is the empty queue. */
struct waitq {
	struct fiber *first;
};
bool waitq_wait(struct waitq *queue, int64_t deadline); /* false on a time-out or interrupt */
void waitq_wait_regardless(struct waitq *queue);        /* ignores interrupts, as clean-up must */
void waitq_wake(struct waitq *queue);

/* Admits `width` fibers at a time, in order of arrival. A zeroed semaphore is a lock. */
struct semaphore {
	unsigned width;
	unsigned inside;
	struct waitq waiting;
};
struct semaphore *semaphore_acquire(struct semaphore *semaphore);
void semaphore_release(struct semaphore *semaphore);

static inline void semaphore_leaves_scope(struct semaphore **semaphore)
{
	semaphore_release(*semaphore);
}
#define HOLD_SEMAPHORE(which)                           \
	__attribute__((cleanup(semaphore_leaves_scope), \
		       unused)) struct semaphore *held_semaphore_ = semaphore_acquire(which)

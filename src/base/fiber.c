#include "base/fiber.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <utlist.h>

#include "base/alloc.h"

#ifndef __has_feature
#define __has_feature(name) 0 // NOLINT: clang has this, and gcc the macro below
#endif
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#include <sanitizer/asan_interface.h>
#include <sanitizer/lsan_interface.h>
#define TELL_SANITIZER(...) __VA_ARGS__
#else
#define TELL_SANITIZER(...) ((void)0)
#endif

/* Deep enough for jansson's 2048 levels of nesting; only touched pages cost memory. */
#define STACK_SIZE KIB(512)
#define GUARD_SIZE KIB(64)
#define ROUND_MS 4
#define TURN_US 1000

struct fiber {
	void *context;
	uint8_t *stack;
	void (*body)(void *);
	void *arg;
	uv_timer_t timer;
	struct waitq *queue; /* the one it stands in, if any */
	struct fiber *prev, *next;
	bool interruptible, interrupted, woken, finished;
};

static struct {
	void *context;
	const void *stack;
	size_t stack_size;
	struct fiber *current;
	int64_t turn_started_us;
	struct waitq ready;
	struct waitq sharing; /* those that have used up a turn, and have more to do */
	uint8_t *spare_stacks[64];
	size_t spare_count;
	atomic_uint unfinished_offloads;
} scheduler;

static uint8_t *stack_get(void)
{
	if (scheduler.spare_count)
		return scheduler.spare_stacks[--scheduler.spare_count];
	uint8_t *guard = mmap(NULL, GUARD_SIZE + STACK_SIZE, PROT_NONE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
	if (guard == MAP_FAILED)
		return NULL;
	if (mprotect(guard + GUARD_SIZE, STACK_SIZE, PROT_READ | PROT_WRITE) < 0) {
		munmap(guard, GUARD_SIZE + STACK_SIZE);
		return NULL;
	}
	return guard + GUARD_SIZE;
}

static void stack_put(uint8_t *stack)
{
	TELL_SANITIZER(__asan_unpoison_memory_region(stack, STACK_SIZE));
	if (scheduler.spare_count < COUNT(scheduler.spare_stacks))
		scheduler.spare_stacks[scheduler.spare_count++] = stack;
	else
		munmap(stack - GUARD_SIZE, GUARD_SIZE + STACK_SIZE);
}

void fiber_drop_spare_stacks(void)
{
	while (scheduler.spare_count)
		munmap(stack_get() - GUARD_SIZE, GUARD_SIZE + STACK_SIZE);
}

/* Saves the registers that a call must keep, and goes on where `to` left off. swapcontext does the
 * same and a system call besides, which costs a gateway a tenth of its time. */
void fiber_jump(void **from, void *to);
// clang-format off
__asm__(".pushsection .text\n"
	".globl fiber_jump; .hidden fiber_jump; .type fiber_jump, @function\n"
	"fiber_jump:\n"
	"  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
	"  mov %rsp, (%rdi)\n"
	"  mov %rsi, %rsp\n"
	"  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
	"  ret\n"
	".size fiber_jump, . - fiber_jump\n"
	".popsection");
// clang-format on
#define SAVED_REGISTERS 6

static void switch_to_scheduler(void)
{
	struct fiber *self = scheduler.current;
	TELL_SANITIZER(void *saved = NULL);
	TELL_SANITIZER(__sanitizer_start_switch_fiber(self->finished ? NULL : &saved,
						      scheduler.stack, scheduler.stack_size));
	fiber_jump(&self->context, scheduler.context);
	TELL_SANITIZER(__sanitizer_finish_switch_fiber(saved, NULL, NULL));
}

static void fiber_entry(void)
{
	TELL_SANITIZER(
		__sanitizer_finish_switch_fiber(NULL, &scheduler.stack, &scheduler.stack_size));
	struct fiber *self = scheduler.current;
	self->body(self->arg);
	self->finished = true;
	switch_to_scheduler();
}

static void on_timer_closed(uv_handle_t *timer)
{
	free(timer->data);
}

static void give_turn(struct fiber *fiber)
{
	TELL_SANITIZER(void *saved = NULL);
	scheduler.current = fiber;
	scheduler.turn_started_us = now_us();
	TELL_SANITIZER(__sanitizer_start_switch_fiber(&saved, fiber->stack, STACK_SIZE));
	fiber_jump(&scheduler.context, fiber->context);
	TELL_SANITIZER(__sanitizer_finish_switch_fiber(saved, NULL, NULL));
	scheduler.current = NULL;
	if (fiber->finished) {
		TELL_SANITIZER(__lsan_unregister_root_region(fiber->stack, STACK_SIZE));
		stack_put(fiber->stack);
		uv_close((uv_handle_t *)&fiber->timer, on_timer_closed);
	}
}

static void move_to(struct fiber *fiber, struct waitq *queue)
{
	if (fiber->queue)
		DL_DELETE(fiber->queue->first, fiber);
	fiber->queue = queue;
	if (queue)
		DL_APPEND(queue->first, fiber);
}

static void make_ready(struct fiber *fiber, bool woken)
{
	fiber->woken = woken;
	fiber->interruptible = false;
	uv_timer_stop(&fiber->timer);
	move_to(fiber, &scheduler.ready);
	if (!scheduler.current) /* in a libuv callback: the loop must not go on to sleep */
		uv_stop(fiber_loop());
}

static void on_deadline(uv_timer_t *timer)
{
	make_ready(timer->data, false);
}

uv_loop_t *fiber_loop(void)
{
	return uv_default_loop();
}

/* As if fiber_jump had been called just before fiber_entry, which has no caller to return to. */
static void prepare_context(struct fiber *fiber)
{
	uintptr_t *frame = (uintptr_t *)(fiber->stack + STACK_SIZE) - (SAVED_REGISTERS + 2);
	memset(frame, 0, (SAVED_REGISTERS + 2) * sizeof(*frame));
	frame[SAVED_REGISTERS] = (uintptr_t)fiber_entry;
	fiber->context = frame;
}

int fiber_spawn(void (*body)(void *), void *arg, struct error *err)
{
	uint8_t *stack = stack_get();
	if (!stack)
		return error_sys(err, "allocate a stack");
	TELL_SANITIZER(__lsan_register_root_region(stack, STACK_SIZE));
	struct fiber *fiber = xzalloc(sizeof(*fiber));
	*fiber = (struct fiber){ .stack = stack, .body = body, .arg = arg };
	uv_timer_init(fiber_loop(), &fiber->timer);
	fiber->timer.data = fiber;
	prepare_context(fiber);
	move_to(fiber, &scheduler.ready);
	return 0;
}

struct first_fiber {
	int (*main)(void *);
	void *arg;
	int result;
	bool done;
};

static void run_first(void *arg)
{
	struct first_fiber *first = arg;
	first->result = first->main(first->arg);
	first->done = true;
}

int fiber_run(int (*main)(void *), void *arg)
{
	struct first_fiber first = { .main = main, .arg = arg };
	struct error err;
	if (fiber_spawn(run_first, &first, &err) < 0)
		abort();
	while (!first.done) {
		/* A few turns between polls: enough to hand work along, too few to starve I/O. */
		int64_t round_ends = deadline_in(ROUND_MS);
		while (scheduler.ready.first && !first.done && now_ms() < round_ends) {
			struct fiber *fiber = scheduler.ready.first;
			move_to(fiber, NULL);
			give_turn(fiber);
		}
		bool has_work = scheduler.ready.first || scheduler.sharing.first;
		uv_run(fiber_loop(), has_work || first.done ? UV_RUN_NOWAIT : UV_RUN_ONCE);
		/* One busy fiber a round, behind those that I/O has woken: however many are busy,
		 * a short call waits for one turn. */
		if (scheduler.sharing.first)
			move_to(scheduler.sharing.first, &scheduler.ready);
	}
	/* libuv waits for workers too, but only after exit has freed OpenSSL while they use it. */
	while (scheduler.unfinished_offloads)
		uv_sleep(1);
	return first.result;
}

struct fiber *fiber_self(void)
{
	return scheduler.current;
}

void fiber_yield(void)
{
	make_ready(scheduler.current, true);
	switch_to_scheduler();
}

void fiber_share(void)
{
	if (now_us() - scheduler.turn_started_us >= TURN_US)
		waitq_wait_regardless(&scheduler.sharing);
}

bool waitq_wait(struct waitq *queue, int64_t deadline)
{
	struct fiber *self = scheduler.current;
	int64_t left = deadline - now_ms();
	if (self->interrupted || left <= 0)
		return false;
	if (deadline != NEVER) {
		uv_update_time(fiber_loop());
		uv_timer_start(&self->timer, on_deadline, (uint64_t)left, 0);
	}
	self->interruptible = true;
	move_to(self, queue);
	switch_to_scheduler();
	return self->woken;
}

void waitq_wait_regardless(struct waitq *queue)
{
	move_to(scheduler.current, queue);
	switch_to_scheduler();
}

void waitq_wake(struct waitq *queue)
{
	while (queue->first)
		make_ready(queue->first, true);
}

bool fiber_sleep(int64_t ms)
{
	waitq_wait(NULL, deadline_in(ms));
	return !fiber_interrupted();
}

void fiber_interrupt(struct fiber *fiber)
{
	fiber->interrupted = true;
	if (fiber->interruptible)
		make_ready(fiber, false);
}

bool fiber_interrupted(void)
{
	return scheduler.current->interrupted;
}

int fiber_check_interrupt(struct error *err)
{
	fiber_share();
	if (fiber_interrupted())
		return error_set(err, ERR_UNAVAILABLE, "interrupted");
	return 0;
}

void fiber_clear_interrupt(void)
{
	scheduler.current->interrupted = false;
}

struct offload {
	uv_work_t request;
	struct fiber *owner;
	int (*work)(void *, struct error *);
	void *arg;
	struct error *err;
	int result;
};

static void on_worker(uv_work_t *request)
{
	struct offload *job = container_of(request, struct offload, request);
	job->result = job->work(job->arg, job->err);
	scheduler.unfinished_offloads--;
}

static void on_work_done(uv_work_t *request, int status)
{
	make_ready(container_of(request, struct offload, request)->owner, true);
}

int fiber_offload(int (*work)(void *arg, struct error *), void *arg, struct error *err)
{
	struct offload job = { .owner = scheduler.current, .work = work, .arg = arg, .err = err };
	scheduler.unfinished_offloads++;
	uv_queue_work(fiber_loop(), &job.request, on_worker, on_work_done);
	switch_to_scheduler();
	return job.result;
}

struct semaphore *semaphore_acquire(struct semaphore *semaphore)
{
	if (semaphore->inside < greater(semaphore->width, 1))
		semaphore->inside++;
	else
		waitq_wait_regardless(&semaphore->waiting);
	return semaphore;
}

void semaphore_release(struct semaphore *semaphore)
{
	if (semaphore->waiting.first) /* the first waiter takes over our permit */
		make_ready(semaphore->waiting.first, true);
	else
		semaphore->inside--;
}

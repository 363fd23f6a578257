#include <stdatomic.h>

#include "base/bytes.h"
#include "base/fiber.h"
#include "unit.h"

/* cmocka's assertions jump, so the fibers only take notes. */
static struct buffer notes;
static struct semaphore lock;
static struct waitq never_woken;

static void spawn(void (*body)(void *), void *arg)
{
	struct error err;
	if (fiber_spawn(body, arg, &err) < 0)
		buffer_add_text(&notes, err.text);
}

static void expect_notes(int (*scene)(void *), const char *want)
{
	fiber_run(scene, NULL);
	assert_string_equal(buffer_text(&notes), want);
	buffer_clear(&notes);
}

static void pass_through_lock(void *name)
{
	HOLD_SEMAPHORE(&lock);
	buffer_printf(&notes, "<%s", (const char *)name);
	fiber_sleep(2);
	buffer_add_text(&notes, ">");
}

static int queue_at_lock(void *arg)
{
	spawn(pass_through_lock, "a");
	spawn(pass_through_lock, "b");
	fiber_yield();
	fiber_interrupt(fiber_self());
	pass_through_lock("c");
	return 0;
}

static void a_lock_admits_in_order_even_the_interrupted(void **state)
{
	expect_notes(queue_at_lock, "<a><b><c>");
}

static void interrupt(void *fiber)
{
	fiber_interrupt(fiber);
}

static int wait_in_vain(void *arg)
{
	buffer_printf(&notes, "%d",
		      waitq_wait(&never_woken, deadline_in(2)) || fiber_interrupted());
	spawn(interrupt, fiber_self());
	buffer_printf(&notes, "%d", waitq_wait(&never_woken, NEVER));
	buffer_printf(&notes, "%d", fiber_sleep(HOURS(1)));
	fiber_clear_interrupt();
	buffer_printf(&notes, "%d%d", fiber_sleep(1), never_woken.first == NULL);
	return 0;
}

static void waits_end_by_deadline_or_interrupt(void **state)
{
	expect_notes(wait_in_vain, "00011");
}

static void spin_until(void *stop)
{
	while (!*(bool *)stop)
		fiber_share();
}

static int fail_on_worker(void *arg, struct error *err)
{
	return error_set(err, ERR_INTERNAL, "from the worker");
}

static int work_beside_a_spinner(void *arg)
{
	static bool stop;
	struct error err;
	spawn(spin_until, &stop);
	if (fiber_sleep(1) && fiber_offload(fail_on_worker, NULL, &err) < 0)
		buffer_add_text(&notes, err.text);
	stop = true;
	fiber_yield();
	return 0;
}

static void a_busy_fiber_starves_neither_timers_nor_workers(void **state)
{
	expect_notes(work_beside_a_spinner, "from the worker");
}

static int turns_taken;

static void count_turns_until(void *stop)
{
	while (!*(bool *)stop) {
		uv_sleep(2);
		turns_taken++;
		fiber_share();
	}
}

/* A sleep of 1 ms is over after one busy fiber's turn. */
static int sleep_beside_many_spinners(void *arg)
{
	static bool stop;
	for (int i = 0; i < 16; i++)
		spawn(count_turns_until, &stop);
	while (turns_taken < 64) /* until all have begun, and wait for their next turn */
		fiber_sleep(1);
	turns_taken = 0;
	fiber_sleep(1);
	buffer_add_text(&notes, turns_taken <= 3 ? "few" : "many");
	stop = true;
	fiber_sleep(20);
	return 0;
}

static void a_woken_fiber_does_not_wait_for_every_busy_one(void **state)
{
	expect_notes(sleep_beside_many_spinners, "few");
}

static int dawdle(void *is_done, struct error *err)
{
	uv_sleep(100);
	*(atomic_bool *)is_done = true;
	return 0;
}

static void dawdle_on_worker(void *is_done)
{
	fiber_offload(dawdle, is_done, &(struct error){ 0 });
}

static int leave_a_worker_behind(void *is_done)
{
	spawn(dawdle_on_worker, is_done);
	fiber_yield();
	return 0;
}

static void no_work_outlasts_the_run(void **state)
{
	static atomic_bool is_done;
	fiber_run(leave_a_worker_behind, &is_done);
	assert_true(is_done);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_lock_admits_in_order_even_the_interrupted),
		cmocka_unit_test(waits_end_by_deadline_or_interrupt),
		cmocka_unit_test(a_busy_fiber_starves_neither_timers_nor_workers),
		cmocka_unit_test(a_woken_fiber_does_not_wait_for_every_busy_one),
		cmocka_unit_test(no_work_outlasts_the_run),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

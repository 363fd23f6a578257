/* The queue of operations and its runner, against a fake node and a fake clock. */
#include "base/fiber.h"
#include "base/file.h"
#include "control/sandboxes/forks.h"
#include "control/sandboxes/settings.h"
#include "control/sandboxes/snapshots.h"
#include "fake_clock.h"
#include "fake_server.h"
#include "unit.h"

static struct error err;

/* Returns a sandbox whose runner is stuck in a pause, so that what follows stays queued. */
static struct id stuck_sandbox(void)
{
	struct id id = new_sandbox(NULL);
	fake->hanging = "pause";
	submit(id, VERB_PAUSE);
	await_hanging_call();
	return id;
}

static void release(void)
{
	fake->hanging = NULL;
	settle();
}

SCENARIO(operations_run_in_order_and_one_at_a_time)
{
	struct id id = stuck_sandbox();
	submit(id, VERB_RESUME);
	submit(id, VERB_SUSPEND);
	submit(id, VERB_WAKE);
	struct operation stop = submit(id, VERB_STOP);
	expect_state(id, "pausing");
	expect_text(outcome_of(&stop), "queued");
	release();
	expect_calls("pause wake suspend wake stop");
	expect(fake->most_under_way == 1);
	expect_text(outcome_of(&stop), "succeeded");
	expect_state(id, "stopped");
}

SCENARIO(a_stuck_sandbox_holds_up_no_other)
{
	struct id other = new_sandbox(NULL);
	stuck_sandbox();
	struct operation stop = submit(other, VERB_STOP);
	expect_success(operations_wait(&parts.operations, &stop, NEVER, &err));
	expect_state(other, "stopped");
}

SCENARIO(asking_again_joins_the_last_operation)
{
	struct id id = stuck_sandbox();
	struct operation first = submit(id, VERB_SUSPEND);
	struct operation second = submit(id, VERB_SUSPEND);
	expect_text(second.id, first.id);
	release();
	expect_calls("pause suspend");
}

SCENARIO(a_full_queue_takes_only_a_delete_and_then_nothing)
{
	struct id id = stuck_sandbox();
	for (int queued = 1; queued < 64; queued++)
		submit(id, queued % 2 ? VERB_RESUME : VERB_PAUSE);
	struct operation refused;
	expect(sandboxes_change(&parts.sandboxes, &caller, &no_key, id.text, VERB_STOP, &refused,
				&err) < 0);
	expect(err.kind == ERR_RATE_LIMITED);
	submit(id, VERB_DELETE);
	expect(sandboxes_change(&parts.sandboxes, &caller, &no_key, id.text, VERB_STOP, &refused,
				&err) < 0);
	expect_text(err.text, "the sandbox is being deleted");
	release();
	expect_state(id, "gone");
}

SCENARIO(a_verb_that_the_state_refuses_fails_without_a_call)
{
	struct id id = new_sandbox(NULL);
	submit(id, VERB_STOP);
	struct operation pause = submit(id, VERB_PAUSE);
	settle();
	expect_text(outcome_of(&pause), "conflict");
	expect_calls("stop");
	expect_state(id, "stopped");
}

SCENARIO(a_repeated_key_gets_the_first_operation)
{
	struct id id = new_sandbox(NULL);
	struct id other = new_sandbox(NULL);
	const struct idempotency key = { "key", "route" };
	struct operation first, again;
	expect_success(sandboxes_change(&parts.sandboxes, &caller, &key, id.text, VERB_PAUSE,
					&first, &err));
	submit(id, VERB_RESUME);
	settle();
	expect_success(sandboxes_change(&parts.sandboxes, &caller, &key, id.text, VERB_PAUSE,
					&again, &err));
	expect_text(again.id, first.id);
	expect(sandboxes_change(&parts.sandboxes, &caller, &key, other.text, VERB_PAUSE, &again,
				&err) < 0);
	expect(err.kind == ERR_KEY_REUSED);
	settle();
	expect_calls("pause wake");
}

SCENARIO(after_half_an_hour_in_the_queue_only_a_delete_still_runs)
{
	struct id id = stuck_sandbox();
	struct operation old = submit(id, VERB_SUSPEND);
	fake_clock_advance(MINUTES(11));
	struct operation recent = submit(id, VERB_STOP);
	fake_clock_advance(MINUTES(20));
	release();
	expect_text(outcome_of(&old), "expired");
	expect_text(outcome_of(&recent), "succeeded");
	expect_calls("pause stop");

	id = stuck_sandbox();
	submit(id, VERB_DELETE);
	fake_clock_advance(HOURS(1));
	release();
	expect_state(id, "gone");
}

SCENARIO(a_failed_change_leaves_the_state_that_the_node_finds)
{
	struct id id = new_sandbox(NULL);
	fake->failing = "suspend";
	struct operation suspend = submit(id, VERB_SUSPEND);
	settle();
	expect_text(outcome_of(&suspend), "operation_failed");
	expect_text(reread(&suspend).error_message, "the fake suspend has failed");
	expect_state(id, "running");
}

SCENARIO(a_delete_is_tried_sixteen_times)
{
	struct id id = new_sandbox(NULL);
	fake->failing = "destroy";
	struct operation delete = submit(id, VERB_DELETE);
	while (!reread(&delete).completed_at) {
		fake_clock_advance(SECONDS(5));
		fiber_sleep(1);
	}
	expect(reread(&delete).attempts == 16);
	expect_text(outcome_of(&delete), "operation_failed");
	expect_state(id, "running");
}

SCENARIO(a_crashed_guest_fails_its_sandbox_which_can_start_again)
{
	struct id id = new_sandbox(NULL);
	fake_node_find(fake, id.text)->state = NODE_CRASHED;
	fake_node_report_change(fake, id.text);
	settle();
	expect_state(id, "failed for guest_crashed");
	struct operation event = { 0 };
	expect_success(operation_find_last(parts.db, id.text, &event, &err));
	expect(event.verb == VERB_MONITOR);
	submit(id, VERB_START);
	settle();
	expect_calls("clear start");
	expect_state(id, "running");
}

static struct operation fork_in_two(struct id parent, struct id children[static 2])
{
	struct operation fork;
	json_auto_t *ids = NULL;
	expect_success(sandboxes_fork(&parts.sandboxes, &caller, &no_key, parent.text,
				      &(struct fork_request){ .count = 2 }, &fork, &ids, &err));
	for (size_t i = 0; i < 2; i++)
		text_copy(children[i].text, json_string_value(json_array_get(ids, i)));
	return fork;
}

SCENARIO(a_fork_ends_when_its_children_run)
{
	struct id children[2];
	struct id parent = new_sandbox(NULL);
	fake->hanging = "create";
	struct operation fork = fork_in_two(parent, children);
	await_hanging_call();
	expect_text(outcome_of(&fork), "running");
	release();
	expect_calls("snapshot create create");
	expect_text(outcome_of(&fork), "succeeded");
	expect_state(children[0], "running");
	expect_state(children[1], "running");
	expect(count_snapshots(parent) == 0);
}

SCENARIO(a_fork_whose_snapshot_fails_leaves_no_child)
{
	struct id children[2];
	struct id parent = new_sandbox(NULL);
	fake->failing = "snapshot";
	struct operation fork = fork_in_two(parent, children);
	settle();
	expect_calls("snapshot destroy destroy");
	expect_text(outcome_of(&fork), "operation_failed");
	expect_state(parent, "running");
	expect_state(children[0], "gone");
	expect_state(children[1], "gone");
}

SCENARIO(a_rollback_waits_for_the_snapshot_before_it_and_runs_again)
{
	struct id id = new_sandbox(NULL);
	const struct snapshot_request request = { TIER_MANUAL, "before", true };
	struct operation operation;
	expect_success(snapshots_take(&parts.sandboxes, &caller, &no_key, id.text, &request,
				      &operation, &err));
	expect_success(snapshots_roll_back(&parts.sandboxes, &caller, &no_key, id.text, "before",
					   false, &operation, &err));
	settle();
	expect_calls("snapshot rollback wake");
	expect_state(id, "running");
}

static const struct crash {
	enum verb before, verb;
	const char *call, *state;
} crashes[] = {
	{ VERB_WAKE, VERB_PAUSE, "pause", "paused" },
	{ VERB_WAKE, VERB_SUSPEND, "suspend", "suspended" },
	{ VERB_WAKE, VERB_STOP, "stop", "stopped" },
	{ VERB_WAKE, VERB_KILL, "kill", "stopped" },
	{ VERB_WAKE, VERB_DELETE, "destroy", "gone" },
	{ VERB_PAUSE, VERB_RESUME, "wake", "running" },
	{ VERB_SUSPEND, VERB_WAKE, "wake", "running" },
	{ VERB_STOP, VERB_START, "start", "running" },
};
static const struct crash *crash;

static void crash_in_the_operation(void)
{
	struct id id = new_sandbox(NULL);
	submit(id, crash->before);
	settle();
	fake->calls[0] = 0;
	fake->crashing = crash->call;
	submit(id, crash->verb);
	settle();
}

static void expect_it_done(void)
{
	struct id id = only_sandbox();
	settle();
	expect_calls(path_of("%s %s", crash->call, crash->call).text);
	expect_state(id, crash->state);
	struct operation last = { 0 };
	expect_success(operation_find_last(parts.db, id.text, &last, &err));
	expect(last.verb == crash->verb && last.state == OPERATION_SUCCEEDED);
}

static void an_operation_that_a_crash_cuts_short_runs_again(void **state)
{
	for (size_t i = 0; i < 2 * COUNT(crashes); i++) {
		fake_server_teardown(state);
		fake_server_setup(state);
		crash = &crashes[i / 2];
		fake->crashes_after_acting = i % 2;
		run_server_until_it_crashes(crash_in_the_operation);
		run_server(expect_it_done);
	}
}

static void hibernate_three(void)
{
	struct id running = new_sandbox(NULL);
	struct id paused = new_sandbox(NULL);
	struct id stopped = new_sandbox(NULL);
	submit(paused, VERB_PAUSE);
	submit(stopped, VERB_STOP);
	settle();
	expect_success(parts_hibernate(&parts, &err));
	expect_state(running, "suspended for host_maintenance");
	expect_state(paused, "suspended for host_maintenance");
	expect_state(stopped, "stopped");
	fake->calls[0] = 0;
}

static void expect_one_wake(void)
{
	settle();
	expect_calls("wake");
	expect(fake->machines[0].state == NODE_RUNNING);
}

static void after_hibernation_only_what_ran_wakes(void **state)
{
	run_server(hibernate_three);
	run_server(expect_one_wake);
}

SCENARIO(a_create_without_memory_suspends_the_longest_idle)
{
	fake->room = 2;
	struct id longest = new_sandbox(NULL);
	pass_time(MINUTES(5));
	struct id shorter = new_sandbox(NULL);
	pass_time(MINUTES(5));
	new_sandbox(NULL);
	expect_state(longest, "suspended for low_memory");
	expect_state(shorter, "running");
}

SCENARIO(a_create_without_memory_spares_sandboxes_that_would_not_wake)
{
	fake->room = 1;
	struct id id = new_sandbox("{}");
	pass_time(MINUTES(5));
	const struct sandbox_request request = { .resources = { UNSET, UNSET, UNSET } };
	struct operation create;
	expect(sandboxes_create(&parts.sandboxes, &caller, &no_key, &request, &create, &err) < 0);
	expect(err.kind == ERR_CAPACITY);
	expect_state(id, "running");
}

/* Returns the memory that the sandbox then counts for. */
static int64_t resize_memory(struct id id, int64_t memory_mib, const char *outcome)
{
	const struct resize_request resize = { { UNSET, memory_mib, UNSET } };
	const struct sandbox_update update = { .resize = &resize };
	struct operation operation;
	expect_success(sandboxes_update(&parts.sandboxes, &caller, &no_key, id.text, &update,
					&operation, &err));
	settle();
	expect_text(outcome_of(&operation), outcome);
	scoped(sandbox) sandbox = { 0 };
	expect_success(sandboxes_get(&parts.sandboxes, &caller, id.text, &sandbox, &err));
	return sandbox.resolved.memory_mib;
}

SCENARIO(memory_grows_live_within_the_quota_and_the_machines_limit)
{
	struct id id = new_sandbox(NULL);
	struct fake_machine *machine = fake_node_find(fake, id.text);
	machine->memory_mib = 512;
	machine->most_memory_mib = 4096;
	expect(resize_memory(id, 4097, "succeeded") == 512);
	expect(resize_memory(id, 1024, "succeeded") == 1024);
	expect(resize_memory(id, 640, "succeeded") == 1024);

	const struct amounts most = { NO_LIMIT, NO_LIMIT, NO_LIMIT, 2048 };
	expect_success(quotas_set(&parts.quotas, caller.org_id, &most, &err));
	expect(resize_memory(id, 2049, "succeeded") == 1024);
	expect(machine->memory_mib == 1024);
	fake->failing = "grow";
	expect(resize_memory(id, 2048, "operation_failed") == 1024);

	fake->failing = NULL;
	submit(id, VERB_SUSPEND);
	submit(id, VERB_WAKE);
	settle();
	expect(machine->memory_mib == 2048);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SERVER_TEST(operations_run_in_order_and_one_at_a_time),
		SERVER_TEST(a_stuck_sandbox_holds_up_no_other),
		SERVER_TEST(asking_again_joins_the_last_operation),
		SERVER_TEST(a_full_queue_takes_only_a_delete_and_then_nothing),
		SERVER_TEST(a_verb_that_the_state_refuses_fails_without_a_call),
		SERVER_TEST(a_repeated_key_gets_the_first_operation),
		SERVER_TEST(after_half_an_hour_in_the_queue_only_a_delete_still_runs),
		SERVER_TEST(a_failed_change_leaves_the_state_that_the_node_finds),
		SERVER_TEST(a_delete_is_tried_sixteen_times),
		SERVER_TEST(a_crashed_guest_fails_its_sandbox_which_can_start_again),
		SERVER_TEST(a_fork_ends_when_its_children_run),
		SERVER_TEST(a_fork_whose_snapshot_fails_leaves_no_child),
		SERVER_TEST(a_rollback_waits_for_the_snapshot_before_it_and_runs_again),
		SERVER_TEST(an_operation_that_a_crash_cuts_short_runs_again),
		SERVER_TEST(after_hibernation_only_what_ran_wakes),
		SERVER_TEST(memory_grows_live_within_the_quota_and_the_machines_limit),
		SERVER_TEST(a_create_without_memory_suspends_the_longest_idle),
		SERVER_TEST(a_create_without_memory_spares_sandboxes_that_would_not_wake),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

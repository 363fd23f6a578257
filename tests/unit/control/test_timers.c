/* What happens to a sandbox as time passes, against a fake node and a fake clock. */
#include "control/sandboxes/access.h"
#include "control/sandboxes/idle/expiry.h"
#include "control/sandboxes/settings.h"
#include "control/sandboxes/snapshots.h"
#include "fake_clock.h"
#include "fake_server.h"
#include "unit.h"

#define SET(name) "'" name "_idle': {'kind': 'inactivity', 'activity_source': '" name "'}"
#define STAGE(name, at, action) \
	"{'condition_set': '" name "_idle', 'at': '" at "', 'action': '" action "'}"
#define POLICY(sets, stages) "{'condition_sets': {" sets "}, 'stages': [" stages "]}"

static struct error err;

static void use(struct id id)
{
	expect_success(access_await(&parts.sandboxes, id.text, PLAIN_ACCESS, &err));
}

SCENARIO(by_default_a_sandbox_is_suspended_after_six_hours_and_wakes_when_used)
{
	struct id id = new_sandbox(NULL);
	pass_time(HOURS(6) - MINUTES(5));
	expect_state(id, "running");
	pass_time(MINUTES(5));
	expect_state(id, "suspended for idle");
	use(id);
	expect_state(id, "running");
	expect_calls("suspend wake");
}

SCENARIO(an_empty_policy_never_acts)
{
	struct id id = new_sandbox("{}");
	pass_time(HOURS(24 * 365));
	expect_state(id, "running");
	expect_calls("");
}

SCENARIO(stages_follow_one_another)
{
	// clang-format off
	struct id id = new_sandbox(POLICY(SET("access"),
		STAGE("access", "1h", "pause") ","
		STAGE("access", "2h", "suspend") ","
		STAGE("access", "3h", "stop") ","
		STAGE("access", "4h", "delete")));
	// clang-format on
	static const char *const states[] = { "paused for idle", "suspended for idle",
					      "stopped for idle", "gone" };
	FOREACH(wanted, states) {
		pass_time(HOURS(1));
		expect_state(id, *wanted);
	}
	expect_calls("pause suspend stop destroy");
}

SCENARIO(use_restarts_the_access_clock_and_not_the_command_clock)
{
	struct id by_access = new_sandbox(POLICY(SET("access"), STAGE("access", "1h", "pause")));
	struct id by_command = new_sandbox(POLICY(SET("command"), STAGE("command", "1h", "pause")));
	pass_time(MINUTES(40));
	use(by_access);
	use(by_command);
	pass_time(MINUTES(40));
	expect_state(by_access, "running");
	expect_state(by_command, "paused for idle");
	pass_time(MINUTES(20));
	expect_state(by_access, "paused for idle");
}

SCENARIO(of_several_clocks_the_mildest_action_applies)
{
	struct id id = new_sandbox(
		POLICY(SET("access") "," SET("command"),
		       STAGE("access", "1h", "delete") "," STAGE("command", "2h", "suspend")));
	pass_time(MINUTES(90));
	expect_state(id, "running");
	pass_time(HOURS(24));
	expect_state(id, "suspended for idle");
}

SCENARIO(a_command_keeps_its_sandbox_awake_until_it_ends)
{
	struct id id = new_sandbox(NULL);
	scoped(session) command = { .kind = SESSION_PROCESS, .argv = json_pack("[s]", "make") };
	text_copy(command.sandbox_id, id.text);
	struct secret token;
	expect_success(sessions_create(&parts.sessions, &caller, &no_key, &command, &token, &err));
	struct fake_machine *machine = fake_node_find(fake, id.text);
	text_copy(machine->running_process, command.id);
	pass_time(HOURS(7));
	expect_state(id, "running");
	machine->running_process[0] = 0;
	pass_time(HOURS(6));
	expect_state(id, "suspended for idle");
}

SCENARIO(a_new_timeout_counts_from_when_it_is_set)
{
	struct id id = new_sandbox(NULL);
	pass_time(HOURS(5));
	struct operation update;
	expect_success(sandboxes_set_timeout(&parts.sandboxes, &caller, &no_key, id.text, "30m",
					     &update, &err));
	settle();
	pass_time(MINUTES(25));
	expect_state(id, "running");
	pass_time(MINUTES(5));
	expect_state(id, "suspended for idle");
}

static struct id new_sandbox_with_deadline(struct expiry_terms terms)
{
	json_auto_t *never_idle = json_object();
	return new_sandbox_from(
		(struct sandbox_request){ .idle_policy = never_idle, .expiry = &terms });
}

SCENARIO(use_does_not_move_a_deadline_but_a_request_does)
{
	struct id used = new_sandbox_with_deadline((struct expiry_terms){ HOURS(1), VERB_DELETE });
	struct id extended =
		new_sandbox_with_deadline((struct expiry_terms){ HOURS(1), VERB_DELETE });
	pass_time(MINUTES(50));
	use(used);
	const struct expiry_change another_hour = { HOURS(1), UNSET };
	expect_success(
		expiry_change(&parts.sandboxes, &caller, extended.text, &another_hour, &err));
	pass_time(MINUTES(10));
	expect_state(used, "gone");
	expect_state(extended, "running");
	pass_time(MINUTES(50));
	expect_state(extended, "gone");
}

SCENARIO(a_wake_starts_a_new_term_and_retention_ends_a_suspended_sandbox)
{
	struct id id = new_sandbox_with_deadline(
		(struct expiry_terms){ HOURS(1), VERB_SUSPEND, HOURS(24) });
	pass_time(HOURS(1));
	expect_state(id, "suspended for timeout");
	submit(id, VERB_WAKE);
	settle();
	pass_time(MINUTES(55));
	expect_state(id, "running");
	pass_time(MINUTES(5));
	pass_time(HOURS(23));
	expect_state(id, "suspended for timeout");
	pass_time(HOURS(1));
	expect_state(id, "gone");
}

SCENARIO(an_action_that_fails_is_tried_again_after_a_minute)
{
	struct id id = new_sandbox(NULL);
	fake->failing = "suspend";
	pass_time(HOURS(6));
	expect_calls("suspend");
	fake->failing = NULL;
	pass_time(MINUTES(1));
	expect_calls("suspend");
	expect_state(id, "suspended for idle");
}

static void create_one_that_is_deleted_after_an_hour(void)
{
	new_sandbox(POLICY(SET("access"), STAGE("access", "1h", "delete")));
}

static void expect_it_gone(void)
{
	struct id id = only_sandbox();
	settle();
	expect_state(id, "gone");
}

static void time_passes_while_the_server_is_down(void **state)
{
	run_server(create_one_that_is_deleted_after_an_hour);
	fake_clock_advance(HOURS(1));
	run_server(expect_it_gone);
}

SCENARIO(periodic_snapshots_keep_their_number_and_skip_a_paused_sandbox)
{
	struct id id = new_sandbox("{}");
	const struct snapshot_schedule hourly = { HOURS(1), .keep = 3 };
	struct operation enable;
	expect_success(snapshots_schedule(&parts.sandboxes, &caller, &no_key, id.text, &hourly,
					  &enable, &err));
	settle();
	for (size_t hours = 1; hours <= 5; hours++) {
		pass_time(HOURS(1));
		expect_calls("snapshot");
		expect(count_snapshots(id) == lesser(hours, 3U));
	}
	submit(id, VERB_PAUSE);
	settle();
	pass_time(HOURS(5));
	expect_calls("pause");
}

SCENARIO(a_sandbox_that_waits_for_disk_is_not_idle_and_resumes_by_itself)
{
	struct id id = new_sandbox(POLICY(SET("access"), STAGE("access", "1h", "delete")));
	struct fake_machine *machine = fake_node_find(fake, id.text);
	fake->disk_is_low = machine->lacks_disk = true;
	fake_node_report_change(fake, id.text);
	settle();
	pass_time(HOURS(2));
	expect_state(id, "paused for low_disk");
	fake->disk_is_low = machine->lacks_disk = false;
	pass_time(SECONDS(2));
	expect_state(id, "running");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SERVER_TEST(by_default_a_sandbox_is_suspended_after_six_hours_and_wakes_when_used),
		SERVER_TEST(an_empty_policy_never_acts),
		SERVER_TEST(stages_follow_one_another),
		SERVER_TEST(use_restarts_the_access_clock_and_not_the_command_clock),
		SERVER_TEST(of_several_clocks_the_mildest_action_applies),
		SERVER_TEST(a_command_keeps_its_sandbox_awake_until_it_ends),
		SERVER_TEST(a_new_timeout_counts_from_when_it_is_set),
		SERVER_TEST(use_does_not_move_a_deadline_but_a_request_does),
		SERVER_TEST(a_wake_starts_a_new_term_and_retention_ends_a_suspended_sandbox),
		SERVER_TEST(an_action_that_fails_is_tried_again_after_a_minute),
		SERVER_TEST(time_passes_while_the_server_is_down),
		SERVER_TEST(periodic_snapshots_keep_their_number_and_skip_a_paused_sandbox),
		SERVER_TEST(a_sandbox_that_waits_for_disk_is_not_idle_and_resumes_by_itself),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

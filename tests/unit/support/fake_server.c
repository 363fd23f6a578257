#include "fake_server.h"

#include <stdio.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/fiber.h"
#include "control/sandboxes/snapshots.h"
#include "fake_clock.h"
#include "scratch.h"
#include "server/single_role.h"
#include "store/sql/sqlite.h"
#include "store/tables/migrations.h"
#include "store/tables/sandboxes/expiry.h"
#include "unit.h"

#define ADMIN_KEY "the admin's key"
#define LOG_FILE "server.log"
#define HANG_AFTER_S 120
#define SETTLING_STEP 50

struct fake_node *fake;
struct parts parts;
struct caller caller;
const struct idempotency no_key;

int fake_server_setup(void **state)
{
	scratch_enter();
	fake_clock_reset();
	fake = fake_node_new();
	return 0;
}

int fake_server_teardown(void **state)
{
	fake_node_free(fake);
	scratch_leave();
	return 0;
}

void expect_at(bool holds, const char *what, const char *why, const char *file, int line)
{
	if (holds)
		return;
	fprintf(stderr, "%s:%d: expected %s %s\n", file, line, what, why);
	_exit(1);
}

void expect_text_at(const char *found, const char *wanted, const char *file, int line)
{
	auto_free char *what = xformat("'%s', but found '%s'", wanted, found);
	expect_at(text_equal(found, wanted), what, "", file, line);
}

static void start_server(void)
{
	static struct server_options options = { .master_key = { { 1 } }, .domain = "localhost" };
	options.profiles = json_object();
	options.eligible = json_array();
	struct error err = { 0 };
	struct db *db = sqlite_open("airlock.db", &err);
	expect_at(db, "a database", err.text, __FILE__, __LINE__);
	struct digest seed = digest_of(bytes_of_text("seed"));
	expect_success(db_migrate(db, &err));
	expect_success(single_role_open(&parts, db, &fake->node, &options, &err));
	expect_success(accounts_adopt_admin_key(&parts.accounts, ADMIN_KEY, &err));
	expect_success(
		accounts_authenticate(&parts.accounts, ADMIN_KEY, SURFACE_NATIVE, &caller, &err));
	expect_success(single_role_start(&parts, &seed, &err));
}

static int serve(void *arg)
{
	void (**scenario)(void) = arg;
	start_server();
	(*scenario)();
	_exit(0);
}

static void run_and_expect_status(void (*scenario)(void), int wanted)
{
	fflush(NULL);
	pid_t server = fork();
	assert_true(server >= 0);
	if (server == 0) {
		/* The log is worth reading only after a failure. */
		int log = open(LOG_FILE, O_WRONLY | O_CREAT | O_APPEND, 0600);
		expect(log >= 0);
		dup2(log, STDERR_FILENO);
		alarm(HANG_AFTER_S);
		fiber_run(serve, (void *)&scenario);
	}
	int status;
	assert_int_equal(waitpid(server, &status, 0), server);
	if (WIFEXITED(status) && WEXITSTATUS(status) == wanted)
		return;
	scoped(buffer) log = { 0 };
	file_read(AT_FDCWD, LOG_FILE, &log, &(struct error){ 0 });
	fputs(buffer_text(&log), stderr);
	fail_msg("the server ended with the wait status %#x", status);
}

void run_server(void (*scenario)(void))
{
	run_and_expect_status(scenario, 0);
}

void run_server_until_it_crashes(void (*scenario)(void))
{
	run_and_expect_status(scenario, FAKE_CRASH_STATUS);
}

static bool is_settled(void)
{
	scoped(strings) due = { 0 };
	struct error err;
	expect_success(expiry_list_due(parts.db, "", wall_ms(), &due, &err));
	return !due.count && runners_await_all(parts.runners, 0);
}

void settle(void)
{
	while (!is_settled()) {
		fake_clock_advance(SETTLING_STEP); /* towards the next tick or retry */
		fiber_sleep(1);
	}
}

void pass_time(int64_t ms)
{
	fake_clock_advance(ms);
	settle();
}

void await_hanging_call(void)
{
	while (!strstr(fake->calls, fake->hanging))
		fiber_sleep(1);
}

struct id new_sandbox_from(struct sandbox_request request)
{
	request.resources = (struct resources){ UNSET, UNSET, UNSET };
	struct operation create;
	struct error err;
	expect_success(
		sandboxes_create(&parts.sandboxes, &caller, &no_key, &request, &create, &err));
	settle();
	struct id id;
	text_copy(id.text, create.sandbox_id);
	expect_state(id, "running");
	fake->calls[0] = 0;
	return id;
}

struct id new_sandbox(const char *idle_policy)
{
	json_auto_t *policy = NULL;
	if (idle_policy) {
		auto_free char *text = xstrdup(idle_policy);
		for (char *quote = strchr(text, '\''); quote; quote = strchr(quote, '\''))
			*quote = '"';
		policy = json_loads(text, 0, NULL);
		expect(policy);
	}
	return new_sandbox_from((struct sandbox_request){ .idle_policy = policy });
}

struct id only_sandbox(void)
{
	scoped(strings) ids = { 0 };
	struct error err;
	expect_success(
		db_texts(parts.db, "SELECT DISTINCT sandbox_id FROM operations", NULL, &ids, &err));
	expect(ids.count == 1);
	struct id id;
	text_copy(id.text, ids.items[0]);
	return id;
}

struct operation submit(struct id id, enum verb verb)
{
	struct operation operation;
	struct error err;
	expect_success(sandboxes_change(&parts.sandboxes, &caller, &no_key, id.text, verb,
					&operation, &err));
	return operation;
}

struct operation reread(const struct operation *operation)
{
	struct operation latest = { 0 };
	struct error err;
	expect_success(operations_get(&parts.operations, &caller, operation->id, 0, &latest, &err));
	return latest;
}

const char *outcome_of(const struct operation *operation)
{
	static struct operation latest;
	latest = reread(operation);
	if (latest.state == OPERATION_FAILED)
		return latest.error_code;
	return operation_state_names[latest.state];
}

const char *state_of(struct id id)
{
	static char text[64];
	scoped(sandbox) sandbox = { 0 };
	struct error err;
	if (sandboxes_get(&parts.sandboxes, &caller, id.text, &sandbox, &err) < 0) {
		expect(err.kind == ERR_NOT_FOUND);
		return "gone";
	}
	text_print(text, "%s%s%s", sandbox_state_names[sandbox.state],
		   sandbox.reason_code[0] ? " for " : "", sandbox.reason_code);
	return text;
}

size_t count_snapshots(struct id id)
{
	scoped(records) found = { 0 };
	struct error err;
	const struct page page = { .after = "", .limit = 100 };
	expect_success(snapshots_list(&parts.sandboxes, &caller, id.text, &page, &found, &err));
	return found.count;
}

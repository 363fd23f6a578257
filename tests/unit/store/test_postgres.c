/* The PostgreSQL engine against a real server. Two `struct db` stand for two processes. */
#include <signal.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/subprocess.h"
#include "db_test.h"
#include "store/sql/sqlite.h"
#include "store/tables/copy.h"
#include "store/tables/migrations.h"

#define FIBER_TEST(test) { #test, run_fiber_test, .initial_state = (void *)(test) }
#define WAITING "SELECT count(*) FROM pg_locks WHERE NOT granted"
#define OURS "FROM pg_stat_activity WHERE usename = 'airlock' AND datname = $1"

#define eventually(condition)                                                         \
	for (int64_t until = deadline_in(SECONDS(60)); !(condition); fiber_sleep(10)) \
	require(now_ms() < until)

static char name[32];
static struct db *one, *two;

static int run(struct db *db, const char *sql)
{
	return db_execute(db, sql, NULL, &err);
}

static int64_t ask(struct db *db, const char *sql)
{
	int64_t number;
	return db_number(db, sql, PARAMS(TEXT(name)), &number, &err) < 0 ? -1 : number;
}

static int meet(void)
{
	text_copy(name, new_database(""));
	one = connect_to(name);
	two = connect_to(name);
	return run(one, "CREATE TABLE marks (mark BIGINT PRIMARY KEY)");
}

static int run_script(void *argv, struct error *failure)
{
	scoped(buffer) output = { 0 };
	return subprocess_run(argv, &output, failure);
}

static int server(const char *verb, const char *option)
{
	const char *argv[] = { getenv("AIRLOCK_TEST_POSTGRES_SCRIPT"), verb, server_folder(),
			       option, NULL };
	return fiber_offload(run_script, argv, &err);
}

static int cut_connections(void)
{
	return ask(superuser(), "SELECT count(pg_terminate_backend(pid, 10000)) " OURS) > 0 ? 0
											    : -1;
}

/* A statement in another fiber, with a transaction around it if it says so. */
struct errand {
	struct db *db;
	const char *sql, *subject;
	bool in_transaction, was_interrupted;
	int result;
	int64_t number;
	struct error err;
	struct task task;
};

static int carry_out(struct errand *errand, struct error *failure)
{
	scoped(transaction) transaction = { 0 };
	if ((errand->in_transaction && transaction_begin(&transaction, errand->db, DURABLE,
							 errand->subject ?: "test", failure) < 0) ||
	    db_number(errand->db, errand->sql, NULL, &errand->number, failure) < 0)
		return -1;
	return errand->in_transaction ? transaction_commit(&transaction, failure) : 0;
}

static void do_errand(void *arg)
{
	struct errand *errand = arg;
	errand->result = carry_out(errand, &errand->err);
	errand->was_interrupted = fiber_interrupted();
}

static void errand_clear(struct errand *errand)
{
	task_clear(&errand->task);
}

static int start(struct errand *errand)
{
	return task_start(&errand->task, do_errand, errand, &err);
}

static int finish(struct errand *errand)
{
	task_await(&errand->task, NEVER);
	err = errand->err;
	return errand->result;
}

static int transactions_about_one_subject_take_turns(void)
{
	static const struct {
		const char *first, *second;
		bool overlap;
	} cases[] = {
		{ "a", "a" },
		{ "a", "b", true },
	};
	succeeds(meet());
	succeeds(run(superuser(), "ALTER USER airlock SET default_transaction_isolation = "
				  "'repeatable read'"));
	FOREACH(each, cases) {
		scoped(errand) second = { two, "SELECT count(*) FROM marks", each->second, true };
		scoped(transaction) first = { 0 };
		succeeds(run(one, "DELETE FROM marks"));
		succeeds(transaction_begin(&first, one, LAZY, each->first, &err));
		succeeds(run(one, "INSERT INTO marks VALUES (1)") || start(&second));
		eventually(each->overlap ? !second.task.is_running : ask(two, WAITING) == 1);
		succeeds(transaction_commit(&first, &err) || finish(&second));
		require(second.number == !each->overlap);
	}
	succeeds(run(superuser(), "ALTER USER airlock RESET ALL"));
	return 0;
}

static int one_process_has_transactions_that_overlap(void)
{
	succeeds(meet());
	scoped(errand) other = { one, "SELECT 1", "b", true };
	scoped(transaction) transaction = { 0 };
	succeeds(transaction_begin(&transaction, one, LAZY, "a", &err));
	succeeds(start(&other) || finish(&other));
	return 0;
}

static int a_shared_lock_stops_only_an_exclusive_one(void)
{
	succeeds(meet());
	scoped(errand) writer = { connect_to(name), "SELECT 1", "shared", true };
	scoped(transaction) first = { 0 }, second = { 0 };
	succeeds(transaction_begin(&first, one, LAZY, "a", &err));
	succeeds(transaction_begin(&second, two, LAZY, "b", &err));
	succeeds(db_lock(one, "shared", LOCK_SHARED, &err) ||
		 db_lock(two, "shared", LOCK_SHARED, &err));
	succeeds(start(&writer) || transaction_commit(&first, &err));
	eventually(ask(superuser(), WAITING) == 1);
	succeeds(transaction_commit(&second, &err) || finish(&writer));
	return 0;
}

static int the_horizon_waits_for_an_open_writer(void)
{
	int64_t written_at, horizon;
	scoped(transaction) transaction = { 0 };
	succeeds(meet() || transaction_begin(&transaction, one, BULK, "a", &err));
	succeeds(db_take_timestamp(one, &written_at, &err) || run(two, "SELECT pg_sleep(0.02)"));
	require(db_find_horizon(two, &horizon, &err) == 0 && horizon <= written_at);
	succeeds(transaction_commit(&transaction, &err));
	require(db_find_horizon(two, &horizon, &err) == 0 && horizon > written_at);
	return 0;
}

static int only_lazy_commits_skip_the_disk(void)
{
	static const char is_lazy[] = "SELECT current_setting('synchronous_commit') = 'off'";
	scoped(transaction) transaction = { 0 };
	succeeds(meet() || run(superuser(), "ALTER USER airlock SET synchronous_commit = off"));
	require(transaction_begin(&transaction, two, LAZY, "test", &err) == 0 &&
		ask(two, is_lazy) == 1);
	succeeds(transaction_commit(&transaction, &err));
	require(transaction_begin(&transaction, two, DURABLE, "test", &err) == 0 &&
		ask(two, is_lazy) == 0);
	succeeds(run(superuser(), "ALTER USER airlock RESET ALL"));
	return 0;
}

static int a_failed_statement_fails_the_commit(void)
{
	scoped(transaction) transaction = { 0 };
	succeeds(meet() || transaction_begin(&transaction, one, DURABLE, "test", &err));
	succeeds(run(one, "INSERT INTO marks VALUES (1)"));
	fails(run(one, "INSERT INTO marks VALUES (1)"), ERR_INTERNAL);
	fails(transaction_commit(&transaction, &err), ERR_INTERNAL);
	succeeds(transaction_begin(&transaction, one, DURABLE, "test", &err));
	require(ask(one, "SELECT count(*) FROM marks") == 0);
	return 0;
}

static int statements_of_any_number_and_size_run(void)
{
	succeeds(meet());
	fails(run(one, "SELECT * FROM later"), ERR_INTERNAL);
	succeeds(run(one, "CREATE TABLE later ()") || run(one, "SELECT * FROM later"));
	for (int i = 0; i < 600; i++)
		require(ask(one, path_of("SELECT %d", i).text) == i);
	require(ask(one, "SELECT count(*) FROM pg_prepared_statements") == 512);

	scoped(strings) echo = { 0 };
	auto_free char *large = memset(xzalloc(MIB(8) + 1), 'x', MIB(8));
	succeeds(db_texts(one, "SELECT $1", PARAMS(TEXT(large)), &echo, &err));
	require(text_equal(echo.items[0], large));
	return 0;
}

static int a_frozen_holder_loses_its_lock(void)
{
	succeeds(meet());
	scoped(errand) other = { two, "INSERT INTO marks VALUES (2)", .in_transaction = true };
	scoped(transaction) frozen = { 0 };
	succeeds(transaction_begin(&frozen, one, DURABLE, "test", &err));
	succeeds(run(one, "INSERT INTO marks VALUES (1)") || start(&other) || finish(&other));
	fails(transaction_commit(&frozen, &err), ERR_UNAVAILABLE);
	require(ask(one, "SELECT sum(mark) FROM marks") == 2);
	return 0;
}

static void migrate(void *arg)
{
	struct errand *errand = arg;
	errand->result = db_migrate(errand->db, &errand->err);
}

static int only_migrations_outwait_a_long_transaction(void)
{
	succeeds(meet());
	scoped(errand) head = { two, "SELECT 1", SCHEMA_LOCK, true }, next = head;
	scoped(errand) first = { connect_to(name) }, second = { connect_to(name) };
	scoped(transaction) lengthy = { 0 };
	succeeds(transaction_begin(&lengthy, one, DURABLE, SCHEMA_LOCK, &err) ||
		 db_extend_timeouts(one, &err));
	succeeds(task_start(&first.task, migrate, &first, &err) ||
		 task_start(&second.task, migrate, &second, &err));
	eventually(ask(two, WAITING) == 2);
	succeeds(start(&head) || start(&next));
	fails(finish(&head), ERR_UNAVAILABLE);
	fails(finish(&next), ERR_UNAVAILABLE);
	succeeds(transaction_commit(&lengthy, &err));
	succeeds(finish(&first) || finish(&second));
	require(ask(two, "SELECT count(*) FROM information_schema.columns WHERE table_schema = "
			 "'public' AND data_type = 'text' AND collation_name IS NULL") == 0);
	require(ask(two, "SELECT 'a' < 'B'") == 1); /* or no test would need that collation */
	return 0;
}

static int interrupts_stay_set_and_fail_nothing(void)
{
	succeeds(meet());
	scoped(errand) other = { two, "SELECT 7", .in_transaction = true };
	scoped(transaction) transaction = { 0 };
	fiber_interrupt(fiber_self());
	succeeds(transaction_begin(&transaction, one, DURABLE, "test", &err));
	require(ask(one, "SELECT 1 FROM pg_sleep(0.3)") == 1 && fiber_interrupted());
	fiber_clear_interrupt();

	succeeds(start(&other));
	eventually(ask(superuser(), WAITING) == 1);
	fiber_interrupt(other.task.fiber);
	succeeds(transaction_commit(&transaction, &err) || finish(&other));
	require(other.number == 7 && other.was_interrupted && !fiber_interrupted());
	return 0;
}

static int crowd(struct db *db)
{
	struct errand errands[12];
	int result = 0;
	FOREACH(errand, errands) {
		*errand = (struct errand){ db, "SELECT pg_sleep(0.1)" };
		result |= start(errand);
	}
	FOREACH(errand, errands)
		result |= finish(errand);
	return result;
}

static int lone_statements_share_four_connections(void)
{
	succeeds(meet() || crowd(one));
	require(ask(superuser(), "SELECT count(*) " OURS) == 4);
	eventually(ask(superuser(), "SELECT count(*) " OURS) == 1);
	return 0;
}

static int a_full_server_is_a_wait(void)
{
	scoped(transaction) transaction = { 0 };
	succeeds(meet());
	succeeds(run(superuser(), path_of("ALTER DATABASE %s CONNECTION LIMIT 1", name).text));
	succeeds(crowd(one));
	succeeds(transaction_begin(&transaction, one, LAZY, "test", &err));
	scoped(errand) ours = { one, "SELECT 1" }, theirs = { two, "SELECT 2" };
	succeeds(start(&ours) || start(&theirs));
	succeeds(run(one, "SELECT pg_sleep(0.5)") || transaction_commit(&transaction, &err));
	require(finish(&ours) == 0 && ours.number == 1 && theirs.task.is_running);
	succeeds(run(superuser(), path_of("ALTER DATABASE %s CONNECTION LIMIT 2", name).text));
	require(finish(&theirs) == 0 && theirs.number == 2);
	return 0;
}

static int closed_idle_connections_cost_nothing(void)
{
	scoped(transaction) transaction = { 0 };
	succeeds(meet() || transaction_begin(&transaction, one, LAZY, "test", &err));
	succeeds(transaction_commit(&transaction, &err) || cut_connections());
	succeeds(run(one, "INSERT INTO marks VALUES (1)"));
	succeeds(transaction_begin(&transaction, one, LAZY, "test", &err));
	return 0;
}

/* A sequence counts attempts, since no rollback undoes it. */
static int only_reads_are_tried_again(void)
{
	succeeds(meet() || run(one, "CREATE SEQUENCE reads") || run(one, "CREATE SEQUENCE writes"));
	scoped(errand) read = { one, "SELECT pg_sleep(CASE nextval('reads') WHEN 1 THEN 9 END)" };
	scoped(errand) write = { two, "INSERT INTO marks SELECT 1 FROM "
				      "pg_sleep(CASE nextval('writes') WHEN 1 THEN 9 END)" };
	succeeds(start(&read) || start(&write));
	eventually(ask(superuser(), "SELECT count(*) " OURS " AND wait_event = 'PgSleep'") == 2);
	succeeds(cut_connections() || finish(&read));
	fails(finish(&write), ERR_UNAVAILABLE);
	require(ask(one, "SELECT last_value FROM reads") == 2);
	require(ask(one, "SELECT last_value FROM writes") == 1);
	return 0;
}

static void note_turn(void *flag)
{
	*(bool *)flag = true;
}

/* Without giving any other fiber a turn. */
static bool fails_at_once(struct db *db)
{
	scoped(transaction) transaction = { 0 };
	scoped(task) other = { 0 };
	bool has_waited = false;
	return task_start(&other, note_turn, &has_waited, &err) == 0 && run(db, "SELECT 1") < 0 &&
	       transaction_begin(&transaction, db, LAZY, "test", &err) < 0 &&
	       err.kind == ERR_UNAVAILABLE && !has_waited;
}

static int it_recovers_from_a_restart(void)
{
	scoped(transaction) transaction = { 0 };
	succeeds(meet() || transaction_begin(&transaction, one, DURABLE, "test", &err));
	succeeds(run(one, "INSERT INTO marks VALUES (1)") || server("stop", "immediate"));
	fails(transaction_commit(&transaction, &err), ERR_UNAVAILABLE);
	fails(run(one, "SELECT 1"), ERR_UNAVAILABLE);
	require(fails_at_once(one));
	succeeds(server("start", NULL));
	eventually(transaction_begin(&transaction, one, DURABLE, "test", &err) == 0);
	require(ask(one, "SELECT count(*) FROM marks") == 0);
	return 0;
}

static int a_standby_is_away_until_it_is_promoted(void)
{
	succeeds(meet() || server("stop", NULL));
	auto_fd int signal = creat(path_of("%s/data/standby.signal", server_folder()).text, 0644);
	succeeds(signal < 0 || server("start", NULL));
	fails(run(one, "SELECT 1"), ERR_UNAVAILABLE);
	require(strstr(err.text, "read-only") && fails_at_once(one));
	const char *promote[] = { getenv("AIRLOCK_TEST_POSTGRES_SCRIPT"),
				  "run",
				  server_folder(),
				  "pg_ctl",
				  "promote",
				  NULL };
	succeeds(fiber_offload(run_script, promote, &err));
	eventually(run(one, "INSERT INTO marks VALUES (1)") == 0);
	return 0;
}

/* The server's processes, which thaw at the end of the scope. */
struct frost {
	struct strings pids;
};

static void signal_all(const struct frost *frost, int number)
{
	for (size_t i = 0; i < frost->pids.count; i++)
		kill((pid_t)strtol(frost->pids.items[i], NULL, 10), number);
}

static void frost_clear(struct frost *frost)
{
	signal_all(frost, SIGCONT);
	strings_clear(&frost->pids);
}

static int freeze(struct frost *frost, bool with_postmaster)
{
	if (db_texts(superuser(),
		     "SELECT CAST(pid AS TEXT) " OURS " UNION SELECT "
		     "split_part(pg_read_file('postmaster.pid'), chr(10), 1) WHERE $2 = 1",
		     PARAMS(TEXT(name), INT(with_postmaster)), &frost->pids, &err) < 0)
		return -1;
	signal_all(frost, SIGSTOP);
	return 0;
}

static int a_silent_server_is_away(void)
{
	succeeds(meet());
	scoped(errand) lone = { one, "SELECT 1" }, unconnected = { two, "SELECT 1" };
	scoped(errand) queued = { one, "SELECT 1", .in_transaction = true };
	scoped(transaction) transaction = { 0 };
	scoped(frost) frost = { 0 };
	succeeds(transaction_begin(&transaction, one, DURABLE, "test", &err) ||
		 freeze(&frost, true));
	succeeds(start(&lone) || start(&unconnected) || start(&queued));
	fails(run(one, "SELECT 1"), ERR_UNAVAILABLE);
	require(!strstr(err.text, "in time")); /* it has not waited out a slow statement */
	transaction_clear(&transaction);
	fails(finish(&lone), ERR_UNAVAILABLE);
	fails(finish(&unconnected), ERR_UNAVAILABLE);
	fails(finish(&queued), ERR_UNAVAILABLE);
	require(fails_at_once(one) && fails_at_once(two));
	frost_clear(&frost);
	eventually(transaction_begin(&transaction, one, DURABLE, "test", &err) == 0);
	return 0;
}

static int unfit_databases_are_refused(void)
{
	struct db *latin = connect_to(
		new_database("ENCODING 'LATIN1' LOCALE_PROVIDER libc TEMPLATE template0"));
	fails(db_migrate(latin, &err), ERR_PRECONDITION);
	require(strstr(err.text, "LATIN1"));
	fails(db_migrate(connect_as("airlock:hunter2", "airlock"), &err), ERR_UNAVAILABLE);
	require(strstr(err.text, "authentication failed") && !strstr(err.text, "hunter2"));
	for (const char *const *url =
		     STRINGS("postgres://u:hunter2%@/d", "postgres://u:a@hunter2@/d",
			     "postgres://u:hunter2/a@/d", "mysql://u:hunter2@/d");
	     *url; url++)
		require(!postgres_open(*url, &err) && err.kind == ERR_INVALID &&
			!strstr(err.text, "hunter2"));
	return 0;
}

/* Gives every table some rows, whatever the schema is. Row N refers to row N. */
static int fill(struct db *db, const char *table, int rows)
{
	scoped(strings) values = { 0 };
	if (db_texts(db,
		     "SELECT group_concat(CASE WHEN type = 'BIGINT' THEN 'n << 33' "
		     "WHEN \"notnull\" OR pk THEN '''row '' || n' "
		     "ELSE 'iif(n % 2, ''caf\xc3\xa9'', NULL)' END) FROM pragma_table_info($1)",
		     PARAMS(TEXT(table)), &values, &err) < 0)
		return -1;
	auto_free char *sql =
		xformat("WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 "
			"FROM numbers WHERE n < %d) INSERT INTO %s SELECT %s FROM numbers",
			rows, table, values.items[0]);
	return run(db, sql);
}

static int add_row(void *all, const struct value *columns, struct error *failure)
{
	for (size_t i = 0; columns[i].type != VALUE_END; i++)
		buffer_printf(all, "%d %jd %s\n", columns[i].type, (intmax_t)columns[i].number,
			      columns[i].text ?: "");
	return 0;
}

static bool same_rows(struct db *from, struct db *to, const char *table)
{
	scoped(buffer) ours = { 0 }, theirs = { 0 };
	auto_free char *sql = xformat("SELECT * FROM %s ORDER BY 1", table);
	return db_query(from, sql, NULL, add_row, &ours, &err) == 0 &&
	       db_query(to, sql, NULL, add_row, &theirs, &err) == 0 && ours.len &&
	       bytes_equal(buffer_bytes(&ours), buffer_bytes(&theirs));
}

static int every_row_is_copied(void)
{
	scoped(transaction) transaction = { 0 };
	scoped(strings) tables = { 0 };
	struct db *from = kept(sqlite_open(path_of("%s/sqlite", server_folder()).text, &err));
	succeeds(meet() || db_migrate(from, &err) || db_migrate(one, &err));
	succeeds(db_texts(from,
			  "SELECT name FROM sqlite_schema WHERE type = 'table' AND name <> "
			  "'migrations'",
			  NULL, &tables, &err));
	succeeds(transaction_begin(&transaction, from, LAZY, "test", &err));
	succeeds(run(from, "PRAGMA defer_foreign_keys = ON"));
	for (size_t i = 0; i < tables.count; i++)
		succeeds(fill(from, tables.items[i], 300));
	succeeds(run(from, "UPDATE builds SET log = hex(zeroblob(500000)) WHERE rowid < 12"));
	succeeds(run(from, "UPDATE audit SET path = CAST(x'61ff' AS TEXT) WHERE rowid = 1"));
	succeeds(transaction_commit(&transaction, &err));

	fails(db_copy(from, one, &err), ERR_INTERNAL); /* it needs a transaction */
	succeeds(transaction_begin(&transaction, one, DURABLE, "test", &err) ||
		 db_copy(from, one, &err));
	succeeds(transaction_commit(&transaction, &err));
	succeeds(transaction_begin(&transaction, from, LAZY, "test", &err));
	succeeds(run(from, "UPDATE audit SET path = 'a?' WHERE rowid = 1"));
	succeeds(transaction_commit(&transaction, &err));
	for (size_t i = 0; i < tables.count; i++)
		require(same_rows(from, two, tables.items[i]));

	succeeds(transaction_begin(&transaction, one, DURABLE, "test", &err));
	fails(db_copy(from, one, &err), ERR_CONFLICT);
	succeeds(run(one, "INSERT INTO migrations VALUES (999)"));
	fails(db_copy(from, one, &err), ERR_PRECONDITION);
	return 0;
}

static void run_fiber_test(void **test)
{
	report(fiber_run(call_test, *test));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		FIBER_TEST(transactions_about_one_subject_take_turns),
		FIBER_TEST(one_process_has_transactions_that_overlap),
		FIBER_TEST(a_shared_lock_stops_only_an_exclusive_one),
		FIBER_TEST(the_horizon_waits_for_an_open_writer),
		FIBER_TEST(only_lazy_commits_skip_the_disk),
		FIBER_TEST(a_failed_statement_fails_the_commit),
		FIBER_TEST(statements_of_any_number_and_size_run),
		FIBER_TEST(a_frozen_holder_loses_its_lock),
		FIBER_TEST(only_migrations_outwait_a_long_transaction),
		FIBER_TEST(interrupts_stay_set_and_fail_nothing),
		FIBER_TEST(lone_statements_share_four_connections),
		FIBER_TEST(a_full_server_is_a_wait),
		FIBER_TEST(closed_idle_connections_cost_nothing),
		FIBER_TEST(only_reads_are_tried_again),
		FIBER_TEST(every_row_is_copied),
		FIBER_TEST(it_recovers_from_a_restart),
		FIBER_TEST(a_standby_is_away_until_it_is_promoted),
		FIBER_TEST(a_silent_server_is_away),
		FIBER_TEST(unfit_databases_are_refused),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

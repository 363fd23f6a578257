/* A long statement or purge holds up no other fiber. The tests count turns, not time. */
#include <sys/stat.h>

#include "db_fixture.h"
#include "store/tables/sandboxes/sessions.h"

#define NUMBERS                                                                                  \
	"WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < " \
	"$1) "
#define ADD_REPLAYS NUMBERS "INSERT INTO replays SELECT CAST(n AS TEXT), 'f', 'r', n FROM numbers"
#define MANY 100000

static void read_once(void *count)
{
	struct error unused;
	db_number(db, "SELECT count(*) FROM sandboxes", NULL, count, &unused);
}

static int others_read_during_a_long_read(void)
{
	scoped(task) other = { 0 };
	int64_t seen = 0;
	succeeds(transaction_commit(&transaction, &err));
	succeeds(task_start(&other, read_once, &seen, &err));
	succeeds(db_texts(db, NUMBERS "SELECT 'n' || n FROM numbers WHERE n IN (1, $1)",
			  PARAMS(INT(MANY)), &texts, &err));
	require(seen == 1 && texts_are("n1 n100000"));
	return 0;
}

static int others_read_during_a_long_write(void)
{
	scoped(task) other = { 0 };
	int64_t seen = 0;
	succeeds(transaction_commit(&transaction, &err));
	succeeds(transaction_begin(&transaction, db, LAZY, "test", &err));
	succeeds(task_start(&other, read_once, &seen, &err));
	succeeds(db_execute(db, ADD_REPLAYS, PARAMS(INT(MANY / 5)), &err));
	require(seen == 1);
	counts(db_number(db, "SELECT count(*) FROM replays", NULL, &number, &err), MANY / 5);
	return 0;
}

/* Notes the first count of replays that only a purge under way can have left. */
static void watch_purge(void *midway)
{
	struct error unused;
	for (int64_t count = 0; !fiber_interrupted(); fiber_yield()) {
		scoped(transaction) own = { 0 };
		if (transaction_begin(&own, db, LAZY, "test", &unused) < 0 ||
		    db_number(db, "SELECT count(*) FROM replays", NULL, &count, &unused) < 0)
			return;
		if (count > 1 && count < 2500) {
			*(int64_t *)midway = count;
			return;
		}
	}
}

static int others_write_during_a_purge(void)
{
	scoped(task) other = { 0 };
	int64_t midway = 0;
	succeeds(db_execute(db, ADD_REPLAYS, PARAMS(INT(2500)), &err));
	succeeds(transaction_commit(&transaction, &err));
	succeeds(task_start(&other, watch_purge, &midway, &err));
	succeeds(idempotency_record_purge(db, 2500, &err));
	require(midway);
	names(db_texts(db, "SELECT id FROM replays", NULL, &texts, &err), "2500");
	return 0;
}

static int a_list_of_sessions_reads_no_command(void)
{
	struct session session = { "a",           "sbx_1",      "key_1",
				   .argv = empty, .env = empty, .token_digest = { "t" } };
	succeeds(session_put(db, &session, &err));
	succeeds(db_execute(db, "UPDATE sessions SET argv = 'not JSON'", NULL, &err));
	succeeds(session_list(db, "sbx_1", "", &(struct page){ .limit = 9 }, &rows, &err));
	require(rows.count == 1);
	succeeds(transaction_commit(&transaction, &err));
	succeeds(session_purge_all(db, "sbx_2", &err));
	counts(session_count(db, "sbx_1", &number, &err), 1);
	succeeds(session_purge_all(db, "sbx_1", &err));
	counts(session_count(db, "sbx_1", &number, &err), 0);
	return 0;
}

static void read_slowly(void *has_read)
{
	struct error unused;
	for (int64_t count; !fiber_interrupted(); waitq_wake(has_read))
		db_number(db, NUMBERS "SELECT count(*) FROM numbers, sandboxes", PARAMS(INT(MANY)),
			  &count, &unused);
}

/* Twenty writes of 4 MiB, each during a slow read. */
static int slow_reads_do_not_let_the_log_grow(void)
{
	struct waitq has_read = { 0 };
	scoped(task) reader = { 0 };
	succeeds(db_texts(db, "SELECT file FROM pragma_database_list", NULL, &texts, &err));
	succeeds(transaction_commit(&transaction, &err));
	succeeds(task_start(&reader, read_slowly, &has_read, &err));
	for (int i = 0; i < 20; i++) {
		waitq_wait(&has_read, NEVER);
		succeeds(transaction_begin(&transaction, db, LAZY, "test", &err));
		succeeds(db_execute(db, "REPLACE INTO settings VALUES ('a', randomblob($1))",
				    PARAMS(INT(MIB(4))), &err));
		succeeds(transaction_commit(&transaction, &err));
	}
	struct stat log;
	succeeds(stat(path_of("%s-wal", texts.items[0]).text, &log));
	require(log.st_size < (off_t)MIB(40));
	return 0;
}

int main(void)
{
	const struct CMUnitTest both[] = {
		FIXTURE_TEST(others_write_during_a_purge),
		FIXTURE_TEST(a_list_of_sessions_reads_no_command),
	};
	const struct CMUnitTest sqlite[] = {
		FIXTURE_TEST(others_read_during_a_long_read),
		FIXTURE_TEST(others_read_during_a_long_write),
		FIXTURE_TEST(slow_reads_do_not_let_the_log_grow),
	};
	int failed = ON_SQLITE(both);
	failed += ON_SQLITE(sqlite);
	failed += ON_POSTGRES(both);
	return failed != 0;
}

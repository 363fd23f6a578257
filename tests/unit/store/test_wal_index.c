/* Tests the writer's copy of SQLite's WAL index against another process, which maps the index in
 * the usual way, and against a disk that refuses some of the writes to it. */
#include <errno.h>
#include <poll.h>
#include <sqlite3.h>
#include <sys/wait.h>

#include "db_test.h"
#include "prng.h"
#include "scratch.h"
#include "store/sql/sqlite.h"

#define DATABASE "test.db"
#define ROUNDS 600

/* Each transaction adds a row and counts it, so the two tables agree in every snapshot. */
#define ADD_ROW(writer, size) "INSERT INTO entries VALUES ('" writer "', randomblob(" size "))"
#define COUNT_ROW "UPDATE total SET n = n + 1"
#define COUNT_OF(writer) "SELECT count(*) FROM entries WHERE writer = '" writer "'"
#define MISMATCH "SELECT n - (SELECT count(*) FROM entries) FROM total"

static struct db *db;

static struct {
	unsigned one_in; /* 0 while no write fails */
	uint64_t prng;
	unsigned count;
} failures;

/* The linker puts this in the place of fd_write_at. A write that fails may have got some way. */
int unreliable_write(int fd, struct bytes data, uint64_t offset) __asm__("__wrap_fd_write_at");
int reliable_write(int fd, struct bytes data, uint64_t offset) __asm__("__real_fd_write_at");

int unreliable_write(int fd, struct bytes data, uint64_t offset)
{
	if (!failures.one_in || prng_below(&failures.prng, failures.one_in) != 0)
		return reliable_write(fd, data, offset);
	size_t pages = prng_below(&failures.prng, 1 + data.len / KIB(4));
	if (pages)
		reliable_write(fd, bytes_of(data.at, pages * KIB(4) - offset % KIB(4)), offset);
	failures.count++;
	errno = ENOSPC;
	return -1;
}

static int note_answer(void *answer, int width, char **values, char **names)
{
	text_format(answer, 32, "%s", values[0]);
	return 0;
}

static bool answers(sqlite3 *handle, const char *sql, const char *expected)
{
	char answer[32] = "";
	int status = sqlite3_exec(handle, sql, note_answer, answer, NULL);
	return status == SQLITE_OK && text_equal(answer, expected);
}

/* The other process: from the first byte on `control` until its end, it writes, reads and runs
 * checkpoints. It returns whether all that it has seen was right. */
static bool use_plain_sqlite(int control)
{
	static const char *const checkpoints[] = { "PRAGMA wal_checkpoint(PASSIVE)",
						   "PRAGMA wal_checkpoint(RESTART)",
						   "PRAGMA wal_checkpoint(TRUNCATE)" };
	sqlite3 *handle;
	if (read(control, &(char){ 0 }, 1) != 1 || sqlite3_open(DATABASE, &handle) != SQLITE_OK)
		return false;
	sqlite3_busy_timeout(handle, 60000);
	sqlite3_exec(handle, "PRAGMA synchronous = OFF", NULL, NULL, NULL);
	uint64_t prng = 7;
	int added = 0;
	do {
		if (!answers(handle,
			     "BEGIN IMMEDIATE;" ADD_ROW("other", "5000") ";" COUNT_ROW ";COMMIT",
			     ""))
			return false;
		added++;
		if (!answers(handle, MISMATCH, "0"))
			return false;
		if (prng_below(&prng, 20) == 0)
			sqlite3_exec(handle, PICK(&prng, checkpoints), NULL, NULL, NULL);
	} while (poll(&(struct pollfd){ control, POLLIN }, 1, 1) == 0);
	if (!answers(handle, COUNT_OF("other"), path_of("%d", added).text))
		return false;
	return answers(handle, "PRAGMA integrity_check", "ok");
}

static int create_tables(void)
{
	db = kept(sqlite_open(DATABASE, &err));
	scoped(transaction) transaction = { 0 };
	succeeds(transaction_begin(&transaction, db, LAZY, "test", &err));
	succeeds(db_execute(db, "CREATE TABLE entries (writer TEXT, data BLOB)", NULL, &err));
	succeeds(db_execute(db, "CREATE INDEX by_writer ON entries (writer)", NULL, &err));
	succeeds(db_execute(db, "CREATE TABLE total AS SELECT 0 AS n", NULL, &err));
	succeeds(transaction_commit(&transaction, &err));
	return 0;
}

static int add_row(uint64_t size)
{
	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, db, LAZY, "test", &err) < 0)
		return -1;
	if (db_execute(db, ADD_ROW("own", "$1"), PARAMS(INT(size)), &err) < 0)
		return -1;
	if (db_execute(db, COUNT_ROW, NULL, &err) < 0)
		return -1;
	return transaction_commit(&transaction, &err);
}

static int check_rows(int64_t acknowledged)
{
	int64_t found;
	succeeds(db_number(db, COUNT_OF("own"), NULL, &found, &err));
	require(found == acknowledged);
	succeeds(db_number(db, MISMATCH, NULL, &found, &err));
	require(found == 0);
	return 0;
}

/* The largest rows overflow the page cache, and the index's first region. */
static uint64_t row_size(int round)
{
	return round % 200 == 100 ? MIB(17) : KIB(round % 30);
}

static int control;

static int write_beside_another_process(void)
{
	succeeds(create_tables());
	succeeds(fd_write_all(control, bytes_of_text("!")));
	failures.one_in = 8;
	int64_t acknowledged = 0;
	for (int round = 0; round < ROUNDS; round++) {
		if (add_row(row_size(round)) == 0)
			acknowledged++;
		else
			require(err.kind == ERR_CAPACITY || err.kind == ERR_UNAVAILABLE);
		succeeds(check_rows(acknowledged));
	}
	require(acknowledged > ROUNDS / 4 && failures.count > ROUNDS / 10);
	return 0;
}

static void exactly_the_acknowledged_commits_are_seen(void **state)
{
	int ends[2], status;
	assert_int_equal(pipe(ends), 0);
	pid_t other = fork();
	if (other == 0) {
		close(ends[1]);
		_exit(use_plain_sqlite(ends[0]) ? 0 : 1);
	}
	close(ends[0]);
	control = ends[1];
	int line = fiber_run(call_test, write_beside_another_process);
	close(control);
	assert_int_equal(waitpid(other, &status, 0), other);
	report(line);
	assert_int_equal(status, 0);
}

static int reads_need_no_write(void)
{
	succeeds(create_tables());
	succeeds(add_row(1));
	failures.one_in = 1;
	fails(add_row(1), ERR_CAPACITY);
	succeeds(check_rows(1));
	failures.one_in = 0;
	succeeds(add_row(1));
	succeeds(check_rows(2));
	return 0;
}

/* As a process leaves it that is killed between the header's two copies. */
static int a_torn_header_is_repaired_for_a_reader(void)
{
	succeeds(create_tables());
	succeeds(add_row(1));
	succeeds(check_rows(1));
	write_noise(DATABASE "-shm", 48, 48, 1);
	succeeds(check_rows(1));
	return 0;
}

static void run_fiber_test(void **test)
{
	report(fiber_run(call_test, *test));
}

static int set_up(void **state)
{
	failures.one_in = 0;
	scratch_enter();
	return 0;
}

static int tear_down(void **state)
{
	scratch_leave();
	return 0;
}

#define FIBER_TEST(test) { #test, run_fiber_test, set_up, tear_down, (void *)(test) }

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(exactly_the_acknowledged_commits_are_seen, set_up,
						tear_down),
		FIBER_TEST(reads_need_no_write),
		FIBER_TEST(a_torn_header_is_repaired_for_a_reader),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

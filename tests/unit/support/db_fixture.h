/* The fixture of a test of the tables: a database of its own, with a transaction open, that holds
 * an organisation, a key and a sandbox. */
#pragma once

#include "base/file.h"
#include "db_test.h"
#include "store/sql/sqlite.h"
#include "store/tables/accounts/accounts.h"
#include "store/tables/migrations.h"
#include "store/tables/sandboxes/operations.h"
#include "store/tables/sandboxes/sandboxes.h"

#define AWKWARD "'; DROP TABLE sandboxes; -- $1 \\ caf\xc3\xa9"
#define ORG "org_1"

static struct db *db;
static struct transaction transaction;
static json_t *empty;

/* What the last call has found. */
static struct records rows;
static struct strings texts;
static int64_t number __attribute__((unused));

static inline bool texts_are(const char *expected)
{
	scoped(buffer) all = { 0 };
	for (size_t i = 0; i < texts.count; i++)
		buffer_printf(&all, "%s%s", i ? " " : "", texts.items[i]);
	strings_clear(&texts);
	error_fill(&err, ERR_INTERNAL, "found \"%s\"", buffer_text(&all));
	return text_equal(buffer_text(&all), expected);
}

#define names(call, all) require((call) == 0 && texts_are(all))
#define counts(call, value) require((call) == 0 && number == (value))
#define finds(call, text, value) require((call) == 0 && text_equal(text, value))
#define misses(call) fails(call, ERR_NOT_FOUND)

/* Fills in what the schema requires and a test does not care about. */
static inline int put_sandbox(struct sandbox sandbox)
{
	text_copy(sandbox.org_id, ORG);
	text_copy(sandbox.template_digest.hex, "in_sandbox");
	sandbox.template = "seed";
	sandbox.env = sandbox.metadata = sandbox.idle_policy = sandbox.snapshot_schedule = empty;
	sandbox.ancestors = empty;
	sandbox.network_policy = sandbox.network_policy ?: empty;
	return sandbox_put(db, &sandbox, &err);
}

#define SANDBOX(...) succeeds(put_sandbox((struct sandbox){ __VA_ARGS__ }))
#define OPERATION(id, ...) \
	succeeds(operation_put(db, &(struct operation){ id, ORG, __VA_ARGS__ }, &err))

static char folder[32];

static inline struct db *new_sqlite(void)
{
	static int count;
	return kept(sqlite_open(path_of("%s/%d", folder, ++count).text, &err));
}

static inline struct db *new_postgres(void)
{
	return connect_to(new_database(""));
}

static struct db *(*new_db)(void);

static inline int set_up_fixture(void)
{
	empty = empty ?: json_object();
	static const uint8_t master_key[32] = { 1 };
	db = new_db();
	db->sealing_key = master_key;
	succeeds(db_migrate(db, &err));
	succeeds(transaction_begin(&transaction, db, DURABLE, "test", &err));
	succeeds(organisation_put(db, &(struct organisation){ ORG, "One", "one" }, &err));
	succeeds(api_key_put(db, &(struct api_key){ "key_1", ORG, "k", { "d" }, 0, 3 }, &err));
	SANDBOX("sbx_1", .state = SANDBOX_RUNNING);
	return 0;
}

static inline int run_in_fixture(void *test)
{
	int line = set_up_fixture();
	if (!line)
		line = call_test(test);
	transaction_clear(&transaction);
	records_clear(&rows);
	strings_clear(&texts);
	return line;
}

static inline void run_fixture_test(void **test)
{
	report(fiber_run(run_in_fixture, *test));
}

#define FIXTURE_TEST(test) { #test, run_fixture_test, .initial_state = (void *)(test) }

static inline int use_sqlite(void **state)
{
	new_db = new_sqlite;
	text_copy(folder, "/tmp/airlock-store.XXXXXX");
	return mkdtemp(folder) ? 0 : -1;
}

static inline int leave_sqlite(void **state)
{
	return tree_remove(AT_FDCWD, folder, &err);
}

static inline int use_postgres(void **state)
{
	new_db = new_postgres;
	return 0;
}

/* These return how many have failed. */
#define ON_SQLITE(tests) cmocka_run_group_tests_name("SQLite", tests, use_sqlite, leave_sqlite)
#define ON_POSTGRES(tests) cmocka_run_group_tests_name("PostgreSQL", tests, use_postgres, NULL)

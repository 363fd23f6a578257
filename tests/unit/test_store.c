#include <stdlib.h>

#include "base/fiber.h"
#include "base/file.h"
#include "store/sandboxes.h"
#include "unit.h"

#define AWKWARD "'; DROP TABLE sandboxes; -- $1 caf\xc3\xa9"

/* cmocka's assertions jump, which a fiber must not: a scene returns the line that failed. */
#define require(condition)               \
	do {                             \
		if (!(condition))        \
			return __LINE__; \
	} while (0)

static struct db *db;
static struct error err;
static const struct organisation org = { "org_1", "One", "one" };

static int put_and_find(void *arg)
{
	scoped(transaction) transaction = { 0 };
	scoped(sandbox) found = { 0 };
	json_auto_t *env = json_pack("{ss}", "A", AWKWARD);
	struct sandbox sandbox = { "sbx_1",
				   "org_1",
				   .name = AWKWARD,
				   SANDBOX_PAUSED,
				   "seed",
				   { "abc" },
				   .network_policy = env,
				   .idle_policy = env,
				   .snapshot_schedule = env,
				   .env = env,
				   .metadata = env,
				   .created_at = INT64_MAX };
	require(db_migrate(db, &err) == 0 && db_migrate(db, &err) == 0);
	require(transaction_begin(&transaction, db, DURABLE, &err) == 0);
	require(sandbox_put(db, &sandbox, &err) < 0); /* its organisation is missing */
	require(organisation_put(db, &org, &err) == 0 && sandbox_put(db, &sandbox, &err) == 0);
	require(transaction_commit(&transaction, &err) == 0);
	require(sandbox_find(db, "sbx_1", &found, &err) == 0);
	require(text_equal(found.name, AWKWARD) && json_equal(found.env, env) && !found.vmm[0]);
	require(found.state == SANDBOX_PAUSED && found.created_at == INT64_MAX);
	require(sandbox_find(db, "' OR ''='", &found, &err) < 0 && err.kind == ERR_NOT_FOUND);
	return 0;
}

static void count_sandboxes(void *count)
{
	db_number(db, "SELECT count(*) FROM sandboxes", NULL, count, &err);
}

static int abandon_a_transaction(void *arg)
{
	scoped(sandbox) found = { 0 };
	scoped(transaction) transaction = { 0 };
	int64_t count;
	require(sandbox_remove(db, "sbx_1", &err) < 0); /* writes need a transaction */
	require(transaction_begin(&transaction, db, LAZY, &err) == 0 &&
		sandbox_remove(db, "sbx_1", &err) == 0);
	require(db_number(db, "SELECT count(*) FROM sandboxes", NULL, &count, &err) == 0 &&
		count == 0);
	require(fiber_spawn(count_sandboxes, &count, &err) == 0);
	fiber_yield();
	require(count == 1);
	transaction_clear(&transaction);
	require(sandbox_find(db, "sbx_1", &found, &err) == 0);
	return 0;
}

static int meet_a_newer_schema(void *arg)
{
	scoped(transaction) transaction = { 0 };
	require(transaction_begin(&transaction, db, LAZY, &err) == 0);
	require(db_execute(db, "INSERT INTO migrations VALUES (999)", NULL, &err) == 0);
	require(transaction_commit(&transaction, &err) == 0);
	require(db_migrate(db, &err) < 0 && strstr(err.text, "newer release"));
	return 0;
}

static void play(void **scene)
{
	int line = fiber_run((int (*)(void *))*scene, NULL);
	if (line)
		fail_msg("line %d; the last error was: %s", line, err.text);
}

int main(void)
{
	char folder[] = "/tmp/airlock-store.XXXXXX";
	db = mkdtemp(folder) ? sqlite_open(path_of("%s/db", folder).text, &err) : NULL;
	if (!db)
		return 1;
	const struct CMUnitTest tests[] = {
		{ "records come back as they were put", play,
		  .initial_state = (void *)put_and_find },
		{ "others never see an abandoned transaction", play,
		  .initial_state = (void *)abandon_a_transaction },
		{ "a newer schema is refused", play, .initial_state = (void *)meet_a_newer_schema },
	};
	int failed = cmocka_run_group_tests(tests, NULL, NULL);
	return tree_remove(AT_FDCWD, folder, &err) < 0 || failed;
}

/* Assertions and connections for tests of a database, which run under `tests/postgres with`. */
#pragma once

#include <inttypes.h>

#include "base/alloc.h"
#include "base/task.h"
#include "store/sql/postgres.h"
#include "unit.h"

/* cmocka's assertions jump, which a fiber must not: a test returns the line that failed. */
#define require(condition)               \
	do {                             \
		if (!(condition))        \
			return __LINE__; \
	} while (0)
#define succeeds(call) require((call) == 0)
#define fails(call, how) require((call) < 0 && err.kind == (how))

#define PASSWORD "swordfish"

static struct error err;

static inline int call_test(void *test)
{
	return ((int (*)(void))test)();
}

static inline void report(int line)
{
	if (line)
		fail_msg("line %d; the last error was: %s", line, err.text);
}

static inline const char *server_folder(void)
{
	return getenv("AIRLOCK_TEST_POSTGRES") ?: "/run-this-under-tests-postgres";
}

/* A database is never closed, so the leak checker must be able to find it. */
static inline struct db *kept(struct db *db)
{
	static struct db *volatile all[256];
	static size_t count;
	if (!db || count == COUNT(all))
		abort();
	return all[count++] = db;
}

static inline struct db *connect_as(const char *user, const char *name)
{
	auto_free char *url = xformat("postgres://%s@/%s?host=%s", user, name, server_folder());
	return kept(postgres_open(url, &err));
}

static inline struct db *connect_to(const char *name)
{
	return connect_as("airlock:" PASSWORD, name);
}

static inline struct db *superuser(void)
{
	static struct db *db;
	return db ?: (db = connect_as("postgres", "postgres"));
}

/* Creates an empty database. The name that it returns lasts until the next call. */
static inline const char *new_database(const char *options)
{
	static char name[32];
	text_print(name, "test_%" PRId64, now_us());
	auto_free char *sql = xformat("CREATE DATABASE %s OWNER airlock %s", name, options);
	return db_execute(superuser(), sql, NULL, &err) < 0 ? "missing" : name;
}

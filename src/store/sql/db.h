/* An SQL database, behind an interface that each engine implements. Statements use $1, $2, ...
 * and only what SQLite and PostgreSQL have in common. Any call may wait, but an
 * interrupt does not make it fail. A database that is away is ERR_UNAVAILABLE. */
#pragma once

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"

struct value {
	enum { VALUE_END, VALUE_NULL, VALUE_INT, VALUE_TEXT } type;
	int64_t number;
	const char *text;
};

#define INT(n) ((struct value){ .type = VALUE_INT, .number = (int64_t)(n) })
#define TEXT(t) ((struct value){ .type = VALUE_TEXT, .text = (t) })
#define PARAMS(...) ((const struct value[]){ __VA_ARGS__, { .type = VALUE_END } })

#define DB_COLUMNS_MAX 64

/* Receives one row, whose values last until it returns. It may wait, but must not use the
 * database. */
typedef int row_reader(void *context, const struct value *columns, struct error *err);

enum durability {
	DURABLE, /* on disk before the commit returns: for whatever a caller is told */
	LAZY,    /* survives a crash of the daemon, but maybe not of the machine */
	BULK,    /* as LAZY, for logs and purges; on PostgreSQL it has a connection of its own */
};

enum lock_mode { LOCK_EXCLUSIVE, LOCK_SHARED };

struct db {
	const struct db_ops *ops;
	const char *bytewise_collation; /* follows TEXT in a column that must compare as bytes */
	int64_t turn_us;                /* how long one step of long work may take */
	const uint8_t *sealing_key;     /* the master key, for sealed columns; see sealing.h */
};

/* An engine implements all of these. The functions below state their contracts. */
struct db_ops {
	int (*query)(struct db *, const char *sql, const struct value *params, row_reader *,
		     void *context, struct error *);
	int (*begin)(struct db *, enum durability, const char *subject, struct error *);
	int (*lock)(struct db *, const char *name, enum lock_mode, struct error *);
	int (*take_timestamp)(struct db *, int64_t *ms, struct error *);
	int (*find_horizon)(struct db *, int64_t *ms, struct error *);
	int (*commit)(struct db *, struct error *);
	void (*rollback)(struct db *);
	int (*extend_timeouts)(struct db *, struct error *);
	int (*erase_old_pages)(struct db *, struct error *);
};

/* The cause of an error when another process has held a lock for as long as a caller waits. */
extern const struct error_cause db_lock_timeout;

/* Runs one statement, and hands each row to the reader, which may be NULL. Outside the calling
 * fiber's transaction a statement may only read, and it sees what is committed. */
int db_query(struct db *db, const char *sql, const struct value *params, row_reader *reader,
	     void *context, struct error *err);

/* Shorthands for a statement that gives no rows, one number (0 without a row), one text in each
 * row, or one JSON text ({} without a row). */
int db_execute(struct db *db, const char *sql, const struct value *params, struct error *err);
int db_number(struct db *db, const char *sql, const struct value *params, int64_t *number,
	      struct error *err);
int db_texts(struct db *db, const char *sql, const struct value *params, struct strings *texts,
	     struct error *err);
json_t *db_json(struct db *db, const char *sql, const struct value *params, struct error *err);

/* Gives the calling fiber's transaction minutes where it had seconds. Other writers wait. */
int db_extend_timeouts(struct db *db, struct error *err);

/* Leaves no copy of overwritten rows on disk, as far as a client of the engine can see to that. */
int db_erase_old_pages(struct db *db, struct error *err);

/* For work that must not be given up. If `err` says that the database is unavailable, this waits a
 * moment and returns true. */
bool db_wait_to_retry(const struct error *err);

/* The name of a lock that is not simply a record's id, such as that of an organisation's secrets.
 */
struct lock_name {
	char text[160];
};
struct lock_name lock_name(const char *kind, const char *id);

/* A transaction rolls back when it leaves its scope uncommitted. Others wait for it, so nothing
 * slow belongs inside one. */
struct transaction {
	struct db *open;
	int64_t began_us;
	struct lock_name subject;
};

/* Begins a transaction that holds the lock `subject`, which is most often a sandbox's id. It sees
 * the whole of every earlier holder's work. On PostgreSQL, it overlaps with transactions about
 * other subjects; on SQLite, all take turns. docs/architecture.md lists the locks and their order.
 */
int transaction_begin(struct transaction *transaction, struct db *db, enum durability durability,
		      const char *subject, struct error *err);

/* Takes one more lock until the calling fiber's transaction ends. What was read before may have
 * changed by then. Outside a transaction it does nothing. */
int db_lock(struct db *db, const char *name, enum lock_mode mode, struct error *err);

/* Lets a reader follow a log that overlapping transactions append to. A writer takes a timestamp in
 * its transaction, and dates its rows no earlier. No row from before the horizon is yet to come. */
int db_take_timestamp(struct db *db, int64_t *ms, struct error *err);
int db_find_horizon(struct db *db, int64_t *ms, struct error *err);

/* A commit may fail because a statement has. A failed commit has rolled back, unless the database
 * went away or its disk failed meanwhile: then either may have happened. */
int transaction_commit(struct transaction *transaction, struct error *err);
void transaction_clear(struct transaction *transaction);

/* For long work in small steps, in a BULK transaction. If the transaction has
 * kept others waiting for long enough, this commits it and begins the next. */
int transaction_share(struct transaction *transaction, struct error *err);
bool transaction_is_long(const struct transaction *transaction);

/* Deletes the rows that meet a condition on $1, from a table with an `id`. It takes many short
 * transactions of its own, so the caller must have none open. */
int db_purge(struct db *db, const char *table, const char *condition, struct value parameter,
	     struct error *err);

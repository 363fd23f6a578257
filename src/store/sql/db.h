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

/* The values last until it returns. It may wait, but must not use the database. */
typedef int row_reader(void *context, const struct value *columns, struct error *err);

enum durability {
	DURABLE, /* on disk before the commit returns: for whatever a caller is told */
	LAZY,    /* survives a crash of the daemon, but maybe not of the machine */
};

struct db {
	const struct db_ops *ops;
	const uint8_t *sealing_key; /* the master key, for sealed columns; see sealing.h */
};

struct db_ops {
	/* Outside the calling fiber's transaction it only reads, and sees what is committed. */
	int (*run)(struct db *, const char *sql, const struct value *params, row_reader *,
		   void *context, struct error *);
	/* Transactions take turns, so each sees the whole of every earlier one. Only those of
	 * different processes, that both have a subject and not the same, may overlap. */
	int (*begin)(struct db *, enum durability, const char *subject, struct error *);
	/* It may fail because a statement has. On failure it has rolled back, unless the database
	 * went away meanwhile: then either may have happened. */
	int (*commit)(struct db *, struct error *);
	void (*rollback)(struct db *);
	int (*take_time)(struct db *, struct error *); /* NULL if it has no time limits */
	const char *bytewise; /* what makes a TEXT column compare as bytes, if anything must */
	/* Leaves no copy of overwritten rows on disk. NULL if only its operator can do that. */
	int (*erase_old_pages)(struct db *, struct error *);
};

struct db *sqlite_open(const char *path, struct error *err);
uint64_t sqlite_heap_bytes(void);

/* Brings the schema up to date. A database from a newer release is refused. */
int db_migrate(struct db *db, struct error *err);

/* Gives the calling fiber's transaction minutes where it had seconds. Everybody else waits. */
int db_take_time(struct db *db, struct error *err);

/* For what must not be given up: if the database was away, waits a moment and says to try again. */
bool db_may_return(const struct error *err);

int db_execute(struct db *db, const char *sql, const struct value *params, struct error *err);
int db_number(struct db *db, const char *sql, const struct value *params, int64_t *number,
	      struct error *err);
int db_texts(struct db *db, const char *sql, const struct value *params, struct strings *texts,
	     struct error *err);

json_t *db_json(struct db *db, const char *sql, const struct value *params,
		struct error *err); /* {} if there is none */

/* Rolls back when it leaves its scope uncommitted. Nothing slow belongs inside one. */
struct transaction {
	struct db *open;
	int64_t began_us;
};
int transaction_begin(struct transaction *transaction, struct db *db, enum durability durability,
		      struct error *err);
/* For one that writes, and depends on, only the rows of one sandbox. */
int transaction_begin_about(struct transaction *transaction, struct db *db,
			    enum durability durability, const char *subject, struct error *err);
int transaction_commit(struct transaction *transaction, struct error *err);
void transaction_clear(struct transaction *transaction);

/* For long work in small steps, in a LAZY transaction without a subject. If that has kept others
 * waiting for long enough, this commits it and begins the next. */
int transaction_share(struct transaction *transaction, struct error *err);
bool transaction_is_long(const struct transaction *transaction);

/* Deletes the rows that meet a condition on $1, from a table with an `id`. It takes many short
 * transactions of its own, so the caller must have none open. */
int db_purge(struct db *db, const char *table, const char *condition, struct value parameter,
	     struct error *err);

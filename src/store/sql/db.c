#include "store/sql/db.h"

#include "base/alloc.h"
#include "base/fiber.h"

#define PURGED_PER_SEARCH 1000

const struct error_cause db_lock_timeout = { "another process holds its lock" };

int db_query(struct db *db, const char *sql, const struct value *params, row_reader *reader,
	     void *context, struct error *err)
{
	return db->ops->query(db, sql, params, reader, context, err);
}

int db_execute(struct db *db, const char *sql, const struct value *params, struct error *err)
{
	return db_query(db, sql, params, NULL, NULL, err);
}

static int read_number(void *number, const struct value *columns, struct error *err)
{
	*(int64_t *)number = columns[0].number;
	return 0;
}

int db_number(struct db *db, const char *sql, const struct value *params, int64_t *number,
	      struct error *err)
{
	*number = 0;
	return db_query(db, sql, params, read_number, number, err);
}

static int read_text(void *texts, const struct value *columns, struct error *err)
{
	strings_add(texts, "%s", columns[0].text ? columns[0].text : "");
	return 0;
}

int db_texts(struct db *db, const char *sql, const struct value *params, struct strings *texts,
	     struct error *err)
{
	return db_query(db, sql, params, read_text, texts, err);
}

json_t *db_json(struct db *db, const char *sql, const struct value *params, struct error *err)
{
	scoped(strings) found = { 0 };
	if (db_texts(db, sql, params, &found, err) < 0)
		return NULL;
	if (found.count && *found.items[0])
		return json_parse(bytes_of_text(found.items[0]), err);
	return json_object();
}

int db_extend_timeouts(struct db *db, struct error *err)
{
	return db->ops->extend_timeouts(db, err);
}

int db_erase_old_pages(struct db *db, struct error *err)
{
	return db->ops->erase_old_pages(db, err);
}

bool db_wait_to_retry(const struct error *err)
{
	if (err->kind != ERR_UNAVAILABLE)
		return false;
	return fiber_sleep(SECONDS(1));
}

struct lock_name lock_name(const char *kind, const char *id)
{
	struct lock_name name;
	text_print(name.text, "%s of %s", kind, id);
	return name;
}

int transaction_begin(struct transaction *transaction, struct db *db, enum durability durability,
		      const char *subject, struct error *err)
{
	if (db->ops->begin(db, durability, subject, err) < 0)
		return -1;
	*transaction = (struct transaction){ db, now_us() };
	text_copy(transaction->subject.text, subject);
	return 0;
}

int db_lock(struct db *db, const char *name, enum lock_mode mode, struct error *err)
{
	return db->ops->lock(db, name, mode, err);
}

int db_take_timestamp(struct db *db, int64_t *ms, struct error *err)
{
	return db->ops->take_timestamp(db, ms, err);
}

int db_find_horizon(struct db *db, int64_t *ms, struct error *err)
{
	return db->ops->find_horizon(db, ms, err);
}

int transaction_commit(struct transaction *transaction, struct error *err)
{
	struct db *db = take(transaction->open);
	return db->ops->commit(db, err);
}

void transaction_clear(struct transaction *transaction)
{
	struct db *db = take(transaction->open);
	if (db)
		db->ops->rollback(db);
}

bool transaction_is_long(const struct transaction *transaction)
{
	return now_us() - transaction->began_us >= transaction->open->turn_us;
}

int transaction_share(struct transaction *transaction, struct error *err)
{
	struct db *db = transaction->open;
	if (!transaction_is_long(transaction))
		return 0;
	const struct lock_name subject = transaction->subject;
	if (transaction_commit(transaction, err) < 0)
		return -1;
	return transaction_begin(transaction, db, BULK, subject.text, err);
}

static int execute_for_each(struct db *db, const char *subject, const char *sql,
			    struct value parameter, const struct strings *ids, struct error *err)
{
	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, db, BULK, subject, err) < 0)
		return -1;
	for (size_t i = 0; i < ids->count; i++) {
		if (transaction_share(&transaction, err) < 0)
			return -1;
		if (db_execute(db, sql, PARAMS(parameter, TEXT(ids->items[i])), err) < 0)
			return -1;
	}
	return transaction_commit(&transaction, err);
}

/* The search keeps no writer waiting. A row may change after it, so the delete checks again. */
int db_purge(struct db *db, const char *table, const char *condition, struct value parameter,
	     struct error *err)
{
	auto_free char *search =
		xformat("SELECT id FROM %s WHERE %s LIMIT %d", table, condition, PURGED_PER_SEARCH);
	auto_free char *removal =
		xformat("DELETE FROM %s WHERE id = $2 AND (%s)", table, condition);
	const struct lock_name subject = lock_name(table, parameter.text ?: "the past");
	for (;;) {
		scoped(strings) ids = { 0 };
		if (db_texts(db, search, PARAMS(parameter), &ids, err) < 0)
			return -1;
		if (ids.count &&
		    execute_for_each(db, subject.text, removal, parameter, &ids, err) < 0)
			return -1;
		if (ids.count < PURGED_PER_SEARCH)
			return 0;
	}
}

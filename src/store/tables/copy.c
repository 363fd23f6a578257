#include "store/tables/copy.h"

#include <inttypes.h>

#include "base/alloc.h"

#define BATCH_ROWS 128
#define BATCH_BYTES MIB(4)

/* The rows of one table that have been read, and are yet to be written. */
struct batch {
	const char *table;
	struct strings columns, types;
	struct value *values; /* row after row */
	size_t rows, bytes;
	int64_t last_rowid;
};

static void drop_rows(struct batch *batch)
{
	size_t count = batch->rows * batch->columns.count;
	for (size_t i = 0; i < count; i++) {
		free((char *)batch->values[i].text);
		batch->values[i] = (struct value){ 0 };
	}
	batch->rows = batch->bytes = 0;
}

static void batch_clear(struct batch *batch)
{
	drop_rows(batch);
	free(batch->values);
	strings_clear(&batch->columns);
	strings_clear(&batch->types);
}

static int read_column(void *context, const struct value *row, struct error *err)
{
	struct batch *batch = context;
	strings_add(&batch->columns, "%s", row[0].text);
	strings_add(&batch->types, "%s", row[1].text);
	if (batch->columns.count >= DB_COLUMNS_MAX)
		return error_set(err, ERR_INTERNAL, "it has too many columns");
	return 0;
}

/* A NULL gets its column's type, so that all batches are one prepared statement. */
static struct value copy_of(const struct value *value, const char *type)
{
	if (value->type == VALUE_INT || (value->type == VALUE_NULL && !text_equal(type, "TEXT")))
		return *value;
	char *text = xstrdup(value->text);
	if (text)
		text_make_utf8(text);
	return TEXT(text);
}

static int read_row(void *context, const struct value *row, struct error *err)
{
	struct batch *batch = context;
	if (batch->bytes >= BATCH_BYTES) /* the next batch reads it again */
		return 0;
	struct value *values = batch->values + batch->rows++ * batch->columns.count;
	batch->last_rowid = row[0].number;
	for (size_t i = 0; i < batch->columns.count; i++) {
		values[i] = copy_of(&row[i + 1], batch->types.items[i]);
		batch->bytes += values[i].text ? strlen(values[i].text) : 0;
	}
	return 0;
}

static void put_columns(const struct batch *batch, struct buffer *sql)
{
	for (size_t i = 0; i < batch->columns.count; i++)
		buffer_printf(sql, "%s\"%s\"", i ? ", " : "", batch->columns.items[i]);
}

static int read_batch(struct db *from, struct batch *batch, struct error *err)
{
	scoped(buffer) sql = { 0 };
	buffer_add_text(&sql, "SELECT rowid, ");
	put_columns(batch, &sql);
	buffer_printf(&sql, " FROM \"%s\" WHERE rowid > $1 ORDER BY rowid LIMIT $2", batch->table);
	drop_rows(batch);
	return db_query(from, buffer_text(&sql), PARAMS(INT(batch->last_rowid), INT(BATCH_ROWS)),
			read_row, batch, err);
}

static int write_batch(struct db *to, const struct batch *batch, struct error *err)
{
	scoped(buffer) sql = { 0 };
	buffer_printf(&sql, "INSERT INTO \"%s\" (", batch->table);
	put_columns(batch, &sql);
	for (size_t row = 0, number = 1; row < batch->rows; row++) {
		buffer_add_text(&sql, row ? "), (" : ") VALUES (");
		for (size_t column = 0; column < batch->columns.count; column++)
			buffer_printf(&sql, "%s$%zu", column ? ", " : "", number++);
	}
	buffer_add_text(&sql, ")");
	return db_execute(to, buffer_text(&sql), batch->values, err);
}

static int copy_table(struct db *from, struct db *to, const char *table, struct error *err)
{
	scoped(batch) batch = { table, .last_rowid = INT64_MIN };
	if (db_query(from, "SELECT name, type FROM pragma_table_info($1)", PARAMS(TEXT(table)),
		     read_column, &batch, err) < 0)
		return -1;
	batch.values = xzalloc((BATCH_ROWS * batch.columns.count + 1) * sizeof(*batch.values));
	do {
		if (read_batch(from, &batch, err) < 0)
			return -1;
		if (batch.rows && write_batch(to, &batch, err) < 0)
			return -1;
	} while (batch.rows);
	if (batch.last_rowid == INT64_MIN)
		return 0;
	/* The planner would take the table for empty until the server analyses it by itself. */
	auto_free char *analyze = xformat("ANALYZE \"%s\"", table);
	return db_execute(to, analyze, NULL, err);
}

/* Lists each table after those that it refers to. */
static int list_tables(struct db *from, struct strings *tables, struct error *err)
{
	return db_texts(from,
			"WITH RECURSIVE chains (name, depth) AS ("
			"  SELECT name, 0 FROM sqlite_schema WHERE type = 'table'"
			"  AND name NOT GLOB 'sqlite_*' AND name <> 'migrations'"
			"  UNION SELECT parent.\"table\", depth + 1"
			"  FROM chains, pragma_foreign_key_list(chains.name) AS parent"
			"  WHERE parent.\"table\" <> chains.name AND depth < 64) "
			"SELECT name FROM chains GROUP BY name ORDER BY max(depth) DESC, name",
			NULL, tables, err);
}

static int check_target(struct db *from, struct db *to, struct error *err)
{
	static const char version[] = "SELECT max(version) FROM migrations";
	int64_t ours, theirs, organisations;
	if (db_number(from, version, NULL, &ours, err) < 0)
		return -1;
	if (db_number(to, version, NULL, &theirs, err) < 0)
		return -1;
	if (db_number(to, "SELECT count(*) FROM organisations", NULL, &organisations, err) < 0)
		return -1;
	if (ours != theirs)
		return error_set(err, ERR_PRECONDITION,
				 "the databases have schemas %" PRId64 " and %" PRId64, ours,
				 theirs);
	if (organisations)
		return error_set(err, ERR_CONFLICT,
				 "the cluster's database is in use: it has an organisation");
	return 0;
}

int db_copy(struct db *from_sqlite, struct db *to_postgres, struct error *err)
{
	scoped(strings) tables = { 0 };
	if (db_extend_timeouts(to_postgres, err) < 0)
		return -1;
	if (check_target(from_sqlite, to_postgres, err) < 0)
		return -1;
	if (list_tables(from_sqlite, &tables, err) < 0)
		return -1;
	for (size_t i = 0; i < tables.count; i++)
		if (copy_table(from_sqlite, to_postgres, tables.items[i], err) < 0)
			return error_wrap(err, "copy %s", tables.items[i]);
	return 0;
}

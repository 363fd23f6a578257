#include "store/sql/table.h"

#include "base/alloc.h"
#include "base/fiber.h"
#include "base/json.h"
#include "base/text.h"
#include "store/sql/sealing.h"

#define LONG_JSON_BYTES KIB(64)

#define FOREACH_COLUMN(column, table)                        \
	for (const struct column *column = (table)->columns; \
	     column < (table)->columns + (table)->column_count; column++)

void table_clear_record(const struct table *table, void *record)
{
	FOREACH_COLUMN(column, table) {
		void *member = (char *)record + column->offset;
		if (column->kind == COLUMN_TEXT)
			free(*(char **)member);
		else if (column->kind == COLUMN_JSON || column->kind == COLUMN_SEALED_JSON)
			json_decref(*(json_t **)member);
	}
	memset(record, 0, table->record_size);
}

void records_clear(struct records *records)
{
	for (size_t i = 0; i < records->count; i++)
		table_clear_record(records->table,
				   (char *)records->items + i * records->table->record_size);
	free(records->items);
	*records = (struct records){ 0 };
}

struct reading {
	const struct db *db;
	struct records *records;
};

static bool read_enum(const struct column *column, const char *text, int *member)
{
	for (int value = 0; column->names[value]; value++) {
		if (text_equal(column->names[value], text)) {
			*member = value;
			return true;
		}
	}
	return false;
}

struct parsing {
	const char *text;
	json_t *value;
};

static int parse(void *context, struct error *err)
{
	struct parsing *parsing = context;
	parsing->value = json_loads(parsing->text, 0, NULL);
	return 0;
}

/* NULL if the text is not JSON. A long one takes milliseconds, so a worker parses it. */
static json_t *read_json(const char *text, struct error *err)
{
	if (strlen(text) < LONG_JSON_BYTES)
		return json_loads(text, 0, NULL);
	struct parsing parsing = { text };
	fiber_offload(parse, &parsing, err);
	return parsing.value;
}

static int read_member(const struct reading *reading, const struct column *column,
		       const struct value *value, void *member, struct error *err)
{
	const char *table = reading->records->table->name;
	const char *text = value->text ? value->text : "";
	bool is_good = true;
	switch (column->kind) {
	case COLUMN_ARRAY:
		is_good = text_format(member, column->size, "%s", text);
		break;
	case COLUMN_TEXT:
		*(char **)member = xstrdup(value->text);
		break;
	case COLUMN_INT:
		*(int64_t *)member = value->number;
		break;
	case COLUMN_JSON:
		*(json_t **)member = read_json(text, err);
		is_good = *(json_t **)member;
		break;
	case COLUMN_SEALED_JSON:
		*(json_t **)member = sealing_unseal(reading->db, table, column->name, text, err);
		return *(json_t **)member ? 0 : -1;
	case COLUMN_ENUM:
		is_good = read_enum(column, text, member);
		break;
	}
	if (!is_good)
		return error_set(err, ERR_INTERNAL, "database: bad value in %s.%s", table,
				 column->name);
	return 0;
}

static char *append_record(struct records *records)
{
	size_t size = records->table->record_size;
	if ((records->count & (records->count + 1)) == 0) /* doubles at 0, 1, 3, 7, ... */
		records->items = xrealloc(records->items, (2 * records->count + 1) * size);
	char *record = (char *)records->items + records->count * size;
	records->count++;
	return memset(record, 0, size);
}

static int read_row(void *context, const struct value *values, struct error *err)
{
	const struct reading *reading = context;
	char *record = append_record(reading->records);
	FOREACH_COLUMN(column, reading->records->table)
		if (read_member(reading, column, values++, record + column->offset, err) < 0)
			return -1;
	return 0;
}

static void put_column_names(const struct table *table, struct buffer *sql)
{
	FOREACH_COLUMN(column, table) {
		buffer_add_text(sql, column == table->columns ? "" : ", ");
		buffer_add_text(sql, column->name);
	}
}

int table_list(struct db *db, const struct table *table, const char *tail,
	       const struct value *params, struct records *records, struct error *err)
{
	scoped(buffer) sql = { 0 };
	buffer_add_text(&sql, "SELECT ");
	put_column_names(table, &sql);
	buffer_printf(&sql, " FROM %s %s", table->name, tail);
	*records = (struct records){ .table = table };
	struct reading reading = { db, records };
	return db_query(db, buffer_text(&sql), params, read_row, &reading, err);
}

int table_find(struct db *db, const struct table *table, const char *tail,
	       const struct value *params, void *record, struct error *err)
{
	scoped(records) found = { 0 };
	if (table_list(db, table, tail, params, &found, err) < 0)
		return -1;
	if (!found.count)
		return error_set(err, ERR_NOT_FOUND, "no such %s", table->noun);
	table_clear_record(table, record);
	memcpy(record, found.items, table->record_size);
	memset(found.items, 0, table->record_size);
	return 0;
}

/* The parameters of one INSERT, and the texts that had to be made for them. */
struct writing {
	const struct db *db;
	const struct table *table;
	struct value *params;
	struct strings texts;
};

static void writing_clear(struct writing *writing)
{
	free(writing->params);
	strings_clear(&writing->texts);
}

static char *keep_copy(struct writing *writing, const char *text)
{
	strings_add(&writing->texts, "%s", text);
	return writing->texts.items[writing->texts.count - 1];
}

/* A message may have been cut in mid-character, and PostgreSQL stores only UTF-8. */
static struct value text_value(struct writing *writing, const char *text)
{
	if (!text || text_is_utf8(text))
		return TEXT(text);
	char *repaired = keep_copy(writing, text);
	text_make_utf8(repaired);
	return TEXT(repaired);
}

static struct value json_value(struct writing *writing, const json_t *json)
{
	scoped(buffer) text = { 0 };
	json_write(json, &text);
	return TEXT(keep_copy(writing, buffer_text(&text)));
}

static int seal_value(struct writing *writing, const struct column *column, const json_t *json,
		      struct value *value, struct error *err)
{
	auto_free char *sealed =
		sealing_seal(writing->db, writing->table->name, column->name, json, err);
	if (!sealed)
		return -1;
	*value = TEXT(keep_copy(writing, sealed));
	return 0;
}

static int write_member(struct writing *writing, const struct column *column, const void *member,
			struct value *value, struct error *err)
{
	switch (column->kind) {
	case COLUMN_ARRAY:
		*value = text_value(writing, *(const char *)member ? member : NULL);
		break;
	case COLUMN_TEXT:
		*value = text_value(writing, *(char *const *)member);
		break;
	case COLUMN_INT:
		*value = INT(*(const int64_t *)member);
		break;
	case COLUMN_ENUM:
		*value = TEXT(column->names[*(const int *)member]);
		break;
	case COLUMN_JSON:
		*value = json_value(writing, *(json_t *const *)member);
		break;
	case COLUMN_SEALED_JSON:
		return seal_value(writing, column, *(json_t *const *)member, value, err);
	}
	return 0;
}

/* INSERT INTO t (a, b) VALUES ($1, $2), ($3, $4) ON CONFLICT (a) DO UPDATE SET b = excluded.b */
static void put_upsert(const struct table *table, size_t rows, struct buffer *sql)
{
	size_t keys = 1 + table->further_key_columns;
	buffer_printf(sql, "INSERT INTO %s (", table->name);
	put_column_names(table, sql);
	for (size_t row = 0, number = 1; row < rows; row++) {
		buffer_add_text(sql, row ? "), (" : ") VALUES (");
		for (size_t i = 0; i < table->column_count; i++)
			buffer_printf(sql, "%s$%zu", i ? ", " : "", number++);
	}
	for (size_t i = 0; i < keys; i++)
		buffer_printf(sql, "%s%s", i ? ", " : ") ON CONFLICT (", table->columns[i].name);
	for (size_t i = keys; i < table->column_count; i++)
		buffer_printf(sql, "%s %s = excluded.%s", i > keys ? "," : ") DO UPDATE SET",
			      table->columns[i].name, table->columns[i].name);
}

int table_put_all(struct db *db, const struct table *table, const void *const *records,
		  size_t count, struct error *err)
{
	if (!count)
		return 0;
	scoped(writing) writing = { db, table };
	writing.params = xzalloc((count * table->column_count + 1) * sizeof(*writing.params));
	struct value *next = writing.params;
	for (size_t i = 0; i < count; i++) {
		FOREACH_COLUMN(column, table) {
			const void *member = (const char *)records[i] + column->offset;
			if (write_member(&writing, column, member, next++, err) < 0)
				return -1;
		}
	}
	scoped(buffer) sql = { 0 };
	put_upsert(table, count, &sql);
	return db_execute(db, buffer_text(&sql), writing.params, err);
}

int table_put(struct db *db, const struct table *table, const void *record, struct error *err)
{
	return table_put_all(db, table, &record, 1, err);
}

#include "store/sql/pg_values.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/fiber.h"
#include "store/sql/pg_dial.h"

enum {
	OID_BOOL = 16,
	OID_INT8 = 20,
	OID_INT2 = 21,
	OID_INT4 = 23,
	OID_TEXT = 25,
	OID_NUMERIC = 1700
};

void pg_arguments_clear(struct pg_arguments *arguments)
{
	free(arguments->types);
	free(arguments->texts);
	free(arguments->digits);
}

void pg_arguments_fill(struct pg_arguments *arguments, const struct value *params)
{
	size_t count = 0;
	while (params && params[count].type != VALUE_END)
		count++;
	*arguments = (struct pg_arguments){ (int)count, xzalloc((count + 1) * sizeof(Oid)),
					    xzalloc((count + 1) * sizeof(char *)),
					    xzalloc((count + 1) * sizeof(*arguments->digits)) };
	for (size_t i = 0; i < count; i++) {
		if (params[i].type == VALUE_INT) {
			text_print(arguments->digits[i], "%" PRId64, params[i].number);
			arguments->types[i] = OID_INT8;
			arguments->texts[i] = arguments->digits[i];
		} else if (params[i].type == VALUE_TEXT) {
			arguments->types[i] = OID_TEXT;
			arguments->texts[i] = params[i].text;
		}
	}
}

static struct value value_at(const PGresult *result, int row, int column)
{
	if (pq.getisnull(result, row, column))
		return (struct value){ .type = VALUE_NULL };
	const char *text = pq.getvalue(result, row, column);
	switch (pq.ftype(result, column)) {
	case OID_BOOL:
		return INT(*text == 't');
	case OID_INT2:
	case OID_INT4:
	case OID_INT8:
	case OID_NUMERIC:
		return INT(strtoll(text, NULL, 10));
	default:
		return TEXT(text);
	}
}

int pg_deliver_rows(const PGresult *result, row_reader *reader, void *context, struct error *err)
{
	struct value columns[DB_COLUMNS_MAX] = { 0 };
	int width = lesser(pq.nfields(result), DB_COLUMNS_MAX);
	for (int row = 0; row < pq.ntuples(result); row++) {
		if (row) /* a reader may parse long JSON */
			fiber_share();
		for (int column = 0; column < width; column++)
			columns[column] = value_at(result, row, column);
		if (reader(context, columns, err) < 0)
			return -1;
	}
	return 0;
}

/* Failures by the start of their SQLSTATE. The first that fits counts. */
static const struct failure {
	const char *state;
	enum error_kind kind;
	bool ends_link;
	const struct error_cause *cause;
} failures[] = {
	{ "08", ERR_UNAVAILABLE, .ends_link = true },
	{ "22021", ERR_INVALID },     /* not UTF-8 */
	{ "23503", ERR_UNAVAILABLE }, /* a row that it refers to has just been deleted */
	{ "25006", ERR_UNAVAILABLE, .ends_link = true }, /* it has become read-only */
	{ "25P03", ERR_UNAVAILABLE, .ends_link = true }, /* we have held a lock for too long */
	{ "40", ERR_UNAVAILABLE },                       /* a deadlock */
	{ "53100", ERR_CAPACITY },                       /* its disk is full */
	{ "53", ERR_UNAVAILABLE },
	{ "54000", ERR_INVALID }, /* too long for an index */
	{ "55P03", ERR_UNAVAILABLE, .cause = &db_lock_timeout },
	{ "57P", ERR_UNAVAILABLE, .ends_link = true }, /* it shuts down */
	{ "57", ERR_UNAVAILABLE },                     /* the statement took too long */
	{ "58", ERR_UNAVAILABLE },
};

/* The server's detail is left out, because it may quote a row. */
bool pg_explain(const PGresult *result, struct error *err)
{
	const char *state = pq.resultErrorField(result, PG_DIAG_SQLSTATE);
	if (!state) { /* the failure is libpq's own */
		pg_unavailable(pq.resultErrorMessage(result), err);
		return false;
	}
	error_fill(err, ERR_INTERNAL, "database: %s",
		   pq.resultErrorField(result, PG_DIAG_MESSAGE_PRIMARY) ?: state);
	FOREACH(failure, failures) {
		if (text_after(state, failure->state)) {
			err->kind = failure->kind;
			err->cause = failure->cause;
			return !failure->ends_link;
		}
	}
	return true;
}

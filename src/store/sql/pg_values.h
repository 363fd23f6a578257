/* Translates parameters, rows and failures between db.h's forms and libpq's. No I/O. */
#pragma once

#include "store/sql/db.h"
#include "store/sql/libpq.h"

/* Parameters as libpq takes them. Their texts are borrowed. */
struct pg_arguments {
	int count;
	Oid *types;
	const char **texts;
	char (*digits)[24];
};
void pg_arguments_fill(struct pg_arguments *arguments, const struct value *params);
void pg_arguments_clear(struct pg_arguments *arguments);

int pg_deliver_rows(const PGresult *result, row_reader *reader, void *context, struct error *err);

/* Fills `err` from a result that has failed, and returns whether the connection is still usable. */
bool pg_explain(const PGresult *result, struct error *err);

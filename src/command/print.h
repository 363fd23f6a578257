/* What client commands print. Text from the server is stripped of control characters. */
#pragma once

#include "base/json.h"

void print_json(const json_t *value);
void print_line(const char *text);

struct table_column {
	const char *title, *key;
	const char *inner_key; /* for a member of that member; may be NULL */
};
/* `columns` ends with one that has no title. */
void print_table(const json_t *rows, const struct table_column *columns);

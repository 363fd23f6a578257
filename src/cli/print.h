/* What client commands print. Text from the server is stripped of control characters. */
#pragma once

#include "client/client.h"

void print_json(const json_t *value);
void print_line(const char *text);

struct table_column {
	const char *title, *key;
	const char *inner_key; /* for a member of that member; may be NULL */
};
/* `columns` ends with one that has no title. */
void print_table(const json_t *rows, const struct table_column *columns);

/* Whole commands: each returns the exit status. */
int post_and_print(const char *route, json_t *body, bool json, const char *shown);
int list_and_print(const char *route, bool json, const struct table_column *columns);
typedef int remover(struct client *client, const char *name, struct id *id, struct error *err);
int remove_each(const char *synopsis, const char *about, remover *remove_one, char **argv);

/* The usual shapes of a client command: each connects, calls, prints and returns the status. */
#pragma once

#include "client/client.h"
#include "command/print.h"

/* Prints the reply as JSON, or else its member `shown`, unless that is NULL. */
int call_and_print(const struct client_request *request, bool json, const char *shown);
int list_and_print(const char *route, bool json, const struct table_column *columns);

struct operand {
	const char *text;
	const void *context;
	struct id id;   /* if the verb sets it, it is printed in place of the text */
	bool is_absent; /* set by a verb that has ignored a missing object, so nothing is printed */
};
typedef int operand_verb(struct client *client, struct operand *operand, struct error *err);

/* Applies the verb to every operand, even after a failure, and prints those for which it worked. */
int call_for_each(char **operands, operand_verb *verb, const void *context, bool json);

/* The same from the command line on, for a command whose only flag is --json. */
int parse_and_call_for_each(const char *synopsis, const char *about, operand_verb *verb,
			    char **argv);

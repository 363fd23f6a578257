#include "cli/requests/calls.h"

#include "cli/requests/connect.h"
#include "command/flags.h"
#include "command/print.h"

int call_and_print(const struct client_request *request, bool json, const char *shown)
{
	struct error err;
	json_auto_t *reply = NULL;
	owned(client) client = connect_to_server(&err);
	if (!client || client_call(client, request, &reply, &err) < 0)
		return fail(&err, 1);
	if (json)
		print_json(reply);
	else if (shown)
		print_line(json_get_text(reply, shown));
	return 0;
}

int list_and_print(const char *route, bool json, const struct table_column *columns)
{
	struct error err;
	json_auto_t *items = NULL;
	owned(client) client = connect_to_server(&err);
	if (!client || client_list(client, route, &items, &err) < 0)
		return fail(&err, 1);
	if (json)
		print_json(items);
	else
		print_table(items, columns);
	return 0;
}

int call_for_each(char **operands, operand_verb *verb, const void *context, bool json)
{
	struct error err;
	owned(client) client = connect_to_server(&err);
	if (!client)
		return fail(&err, 1);
	int status = 0;
	json_auto_t *done = json_array();
	for (; *operands; operands++) {
		struct operand operand = { *operands, context };
		if (verb(client, &operand, &err) < 0) {
			status = fail(&err, 1);
		} else if (!operand.is_absent) {
			const char *shown = operand.id.text[0] ? operand.id.text : operand.text;
			if (json)
				json_array_append_new(done, json_text(shown));
			else
				print_line(shown);
		}
	}
	if (json)
		print_json(done);
	return status;
}

int parse_and_call_for_each(const char *synopsis, const char *about, operand_verb *verb,
			    char **argv)
{
	bool json = false;
	const struct usage usage = {
		.synopsis = synopsis,
		.about = about,
		.tables = { JSON_FLAG(json) },
		.min_operands = 1,
		.max_operands = UNLIMITED,
	};
	flags_parse(&usage, argv);
	return call_for_each(argv, verb, NULL, json);
}

/* port open, close and ls. */
#include "base/file.h"
#include "cli/commands.h"
#include "cli/connect.h"
#include "command/flags.h"
#include "command/print.h"

static int set_port(char **argv, const char *action, json_t *body, bool json, const char *shown)
{
	json_auto_t *owned_body = body, *reply = NULL;
	struct error err;
	struct id id;
	error_set(&err, ERR_INVALID, "'%s' is not a port", argv[1]);
	owned(client) client =
		text_made_of(argv[1], DIGITS, 1, 5) ? connect_to_sandbox(argv[0], &id, &err) : NULL;
	if (!client ||
	    client_call(
		    client,
		    &(struct client_request){
			    "POST",
			    path_of("/v1/sandboxes/%s/ports/%s/%s", id.text, argv[1], action).text,
			    owned_body },
		    &reply, &err) < 0)
		return fail(&err, 1);
	if (json)
		print_json(json_object_get(reply, "exposure"));
	else if (shown)
		print_line(json_get_text(json_object_get(reply, "exposure"), shown));
	return 0;
}

int port_open_main(char **argv)
{
	bool json = false, is_private = false;
	const struct usage usage = {
		.synopsis = "port open [FLAG...] SANDBOX PORT",
		.about = "Lets anyone who can reach the server use a sandbox's port, and prints "
			 "its URL.",
		.tables = { FLAGS({ "private", 0, NULL, "Only those who have a key or a token",
				    .on = &is_private }),
			    JSON_FLAG(json) },
		.min_operands = 2,
		.max_operands = 2,
	};
	flags_parse(&usage, argv);
	return set_port(argv, "open",
			json_pack("{ss}", "visibility", is_private ? "private" : "public"), json,
			"url");
}

int port_close_main(char **argv)
{
	bool json = false;
	const struct usage usage = {
		.synopsis = "port close [FLAG...] SANDBOX PORT",
		.about = "Lets nobody use a sandbox's port, and cuts its connections.",
		.tables = { JSON_FLAG(json) },
		.min_operands = 2,
		.max_operands = 2,
	};
	flags_parse(&usage, argv);
	return set_port(argv, "close", json_object(), json, NULL);
}

int port_ls_main(char **argv)
{
	bool json = false;
	const struct usage usage = {
		.synopsis = "port ls [FLAG...] SANDBOX",
		.about = "Lists the ports that have been opened or closed. All others are private.",
		.tables = { JSON_FLAG(json) },
		.min_operands = 1,
		.max_operands = 1,
	};
	flags_parse(&usage, argv);
	struct error err;
	struct id id;
	json_auto_t *reply = NULL;
	owned(client) client = connect_to_sandbox(argv[0], &id, &err);
	if (!client || client_call(client,
				   &(struct client_request){
					   "GET", path_of("/v1/sandboxes/%s/ports", id.text).text },
				   &reply, &err) < 0)
		return fail(&err, 1);
	static const struct table_column columns[] = { { "PORT", "port" },
						       { "STATE", "desired_state" },
						       { "VISIBILITY", "visibility" },
						       { "URL", "url" },
						       { 0 } };
	if (json)
		print_json(json_object_get(reply, "exposures"));
	else
		print_table(json_object_get(reply, "exposures"), columns);
	return 0;
}

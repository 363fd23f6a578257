/* port open, close and ls. */
#include "base/file.h"
#include "cli/commands/commands.h"
#include "cli/requests/connect.h"
#include "command/flags.h"
#include "command/print.h"

/* Prints the port's exposure as JSON, or else its member `shown`, unless that is NULL. */
static int set_port(const char *sandbox, const char *port, const char *action, json_t *body,
		    bool json, const char *shown)
{
	struct error err;
	if (!text_made_of(port, DIGITS, 1, 5)) {
		error_set(&err, ERR_INVALID, "'%s' is not a port", port);
		return fail(&err, 1);
	}
	struct id id;
	owned(client) client = connect_to_sandbox(sandbox, &id, &err);
	if (!client)
		return fail(&err, 1);
	struct path route = path_of("/v1/sandboxes/%s/ports/%s/%s", id.text, port, action);
	json_auto_t *reply = NULL;
	if (client_post(client, route.text, body, &reply, &err) < 0)
		return fail(&err, 1);

	const json_t *exposure = json_object_get(reply, "exposure");
	if (json)
		print_json(exposure);
	else if (shown)
		print_line(json_get_text(exposure, shown));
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
	json_auto_t *body = json_pack("{ss}", "visibility", is_private ? "private" : "public");
	return set_port(argv[0], argv[1], "open", body, json, "url");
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
	json_auto_t *body = json_object();
	return set_port(argv[0], argv[1], "close", body, json, NULL);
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
	if (!client)
		return fail(&err, 1);
	struct path route = path_of("/v1/sandboxes/%s/ports", id.text);
	if (client_get(client, route.text, &reply, &err) < 0)
		return fail(&err, 1);
	static const struct table_column columns[] = {
		{ "PORT", "port" },
		{ "STATE", "desired_state" },
		{ "VISIBILITY", "visibility" },
		{ "URL", "url" },
		{ 0 },
	};
	if (json)
		print_json(json_object_get(reply, "exposures"));
	else
		print_table(json_object_get(reply, "exposures"), columns);
	return 0;
}

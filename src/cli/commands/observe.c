/* stats and logs. */
#include "base/alloc.h"
#include "base/file.h"
#include "cli/commands/commands.h"
#include "cli/requests/connect.h"
#include "command/flags.h"
#include "command/print.h"

static void print_stats(json_t *stats)
{
	static const struct table_column columns[] = { { "NAME", "name" },
						       { "VALUE", "value" },
						       { 0 } };
	json_auto_t *rows = json_array();
	const char *name;
	json_t *value;
	json_object_foreach(stats, name, value)
		json_array_append_new(rows, json_pack("{ss sO}", "name", name, "value", value));
	print_table(rows, columns);
}

int stats_main(char **argv)
{
	bool json = false;
	const struct usage usage = {
		.synopsis = "stats [FLAG...] SANDBOX",
		.about = "Shows what a sandbox uses.",
		.tables = { JSON_FLAG(json) },
		.min_operands = 1,
		.max_operands = 1,
	};
	flags_parse(&usage, argv);

	struct error err;
	struct id id;
	owned(client) client = connect_to_sandbox(argv[0], &id, &err);
	if (!client)
		return fail(&err, 1);
	struct path route = path_of("/v1/sandboxes/%s/stats", id.text);
	json_auto_t *stats = NULL;
	if (client_get(client, route.text, &stats, &err) < 0)
		return fail(&err, 1);
	if (json)
		print_json(stats);
	else
		print_stats(stats);
	return 0;
}

int logs_main(char **argv)
{
	bool json = false;
	uint64_t lines = UINT32_MAX;
	const struct usage usage = {
		.synopsis = "logs [FLAG...] SANDBOX",
		.about = "Prints a sandbox's console: its kernel's errors, and what is written to "
			 "/dev/console.",
		.tables = { FLAGS({ "tail", 'n', "N", "Only the last N lines", .number = &lines }),
			    JSON_FLAG(json) },
		.min_operands = 1,
		.max_operands = 1,
	};
	flags_parse(&usage, argv);

	struct error err;
	struct id id;
	json_auto_t *logs = NULL;
	owned(client) client = connect_to_sandbox(argv[0], &id, &err);
	if (!client)
		return fail(&err, 1);
	struct path route = path_of("/v1/sandboxes/%s/logs?tail=%u", id.text, (unsigned)lines);
	if (client_get(client, route.text, &logs, &err) < 0)
		return fail(&err, 1);
	if (json) {
		print_json(logs);
		return 0;
	}
	auto_free char *text = xstrdup(json_get_text(logs, "text"));
	char *rest = text;
	while (rest && *rest)
		print_line(strsep(&rest, "\n"));
	if (json_get_bool(logs, "full"))
		fputs("airlock: the console is full, and later output was dropped\n", stderr);
	return 0;
}

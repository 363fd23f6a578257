/* stats, logs and events. */
#include "base/alloc.h"
#include "base/file.h"
#include "cli/commands/commands.h"
#include "cli/requests/connect.h"
#include "client/event_source.h"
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

static void describe_event(const json_t *whole, struct buffer *line)
{
	const json_t *event = json_object_get(whole, "event");
	const char *const parts[] = {
		json_get_text(whole, "created_at"), json_get_text(event, "kind"),
		json_get_text(whole, "event_type"), json_get_text(event, "sandbox_state"),
		json_get_text(event, "message"),
	};
	FOREACH(part, parts)
		if (*part)
			buffer_printf(line, "%s%s", line->len ? "  " : "", *part);
}

static int print_event(struct bytes data, bool json, struct error *err)
{
	json_auto_t *whole = json_parse(data, err);
	if (!whole)
		return -1;
	scoped(buffer) line = { 0 };
	if (json)
		json_write(whole, &line);
	else
		describe_event(whole, &line);
	print_line(buffer_text(&line));
	if (fflush(stdout) != 0)
		return error_sys(err, "write");
	return 0;
}

static int print_events(struct event_source *source, bool json, struct error *err)
{
	for (;;) {
		struct sse_event event;
		enum event_result result = event_source_next(source, &event, err);
		if (result == EVENT_FAILED)
			return -1;
		if (result == EVENT_STREAM_ENDED)
			return 0;
		if (event.data.len && print_event(event.data, json, err) < 0)
			return -1;
	}
}

int events_main(char **argv)
{
	bool json = false, follow = false;
	const struct usage usage = {
		.synopsis = "events [FLAG...] SANDBOX",
		.about = "Shows what has happened to a sandbox.",
		.tables = { FLAGS({ "follow", 'f', NULL, "Go on until it is deleted",
				    .on = &follow }),
			    JSON_FLAG(json) },
		.min_operands = 1,
		.max_operands = 1,
	};
	flags_parse(&usage, argv);

	struct error err;
	struct id id;
	scoped(event_source) source = { 0 };
	owned(client) client = connect_to_sandbox(argv[0], &id, &err);
	if (!client)
		return fail(&err, 1);
	struct path route = path_of("/v1/sandboxes/%s/lifecycle-events%s", id.text,
				    follow ? "" : "?follow=false");
	struct client_request request = { "GET", route.text };
	if (client_open(client, &request, &source.response, &err) < 0 ||
	    print_events(&source, json, &err) < 0)
		return fail(&err, 1);
	return 0;
}

/* `airlock history`: a sandbox's steps, and one step's output. */
#include <inttypes.h>
#include <unistd.h>

#include "base/alloc.h"
#include "cli/commands/commands.h"
#include "cli/io/guest_text.h"
#include "cli/requests/connect.h"
#include "cli/requests/histories.h"
#include "cli/requests/sandboxes.h"
#include "client/step_text.h"
#include "command/print.h"

struct history {
	struct client *client;
	struct id id;
	const char *kind;
	bool json, raw, asciicast, purges;
};

static void history_clear(struct history *history)
{
	client_free(history->client);
}

static json_t *cell_of(void (*describe)(const json_t *, struct buffer *), const json_t *step)
{
	scoped(buffer) text = { 0 };
	describe(step, &text);
	shorten_description(&text);
	return json_text_or_null(buffer_text(&text));
}

static json_t *row_of(const json_t *step)
{
	auto_free char *number = xformat("%" PRId64 "%s", json_get_int(step, "step"),
					 json_get_bool(step, "checkpoint") ? "*" : "");
	return json_pack("{ss ss? ss? so so so}", "step", number, "time",
			 json_get_text(step, "time"), "kind", json_get_text(step, "kind"), "result",
			 cell_of(step_describe_result, step), "what", cell_of(step_describe, step),
			 "egress", cell_of(step_describe_egress, step));
}

static void print_steps(const json_t *steps)
{
	static const struct table_column columns[] = {
		{ "STEP", "step" },
		{ "TIME", "time" },
		{ "KIND", "kind" },
		{ "RESULT", "result" },
		{ "WHAT", "what" },
		{ "EGRESS", "egress" },
		{ 0 },
	};
	json_auto_t *rows = json_array();
	for (size_t i = 0; i < json_array_size(steps); i++)
		json_array_append_new(rows, row_of(json_array_get(steps, i)));
	print_table(rows, columns);
}

static int list_steps(const struct history *history, struct error *err)
{
	scoped(buffer) route = { 0 };
	buffer_printf(&route, "/v1/sandboxes/%s/history", history->id.text);
	route_add_filter(&route, "kind", history->kind);
	json_auto_t *steps = NULL;
	if (client_list(history->client, buffer_text(&route), &steps, err) < 0)
		return -1;
	if (!history->json) {
		print_steps(steps);
		return 0;
	}
	for (size_t i = 0; i < json_array_size(steps); i++)
		print_json_line(json_array_get(steps, i));
	return 0;
}

static int copy_safely(const struct byte_source *output, struct error *err)
{
	struct guest_text text = { stdout };
	struct byte_sink sink = guest_text_sink(&text);
	int result = flow_copy(output, &sink, err);
	guest_text_end(&text);
	if (text.has_replaced)
		print_warning("control characters are shown as ?; --raw and --asciicast keep them");
	return result;
}

static int print_output(const struct history *history, const char *step_route, struct error *err)
{
	struct path route = path_of("%s/output?format=%s", step_route,
				    history->asciicast ? "asciicast" : "raw");
	scoped(client_response) response = { 0 };
	if (client_open(history->client, &(struct client_request){ "GET", route.text }, &response,
			err) < 0)
		return -1;
	struct byte_source output = client_body(&response);
	if (!history->raw && !history->asciicast)
		return copy_safely(&output, err);
	struct byte_sink sink = sink_of_fd(&(int){ STDOUT_FILENO });
	return flow_copy(&output, &sink, err);
}

static int show_step(const struct history *history, const char *operand, struct error *err)
{
	int64_t number;
	if (step_from_text(operand, &number, err) < 0)
		return -1;
	struct path route = path_of("/v1/sandboxes/%s/history/%" PRId64, history->id.text, number);
	if (history->raw || history->asciicast)
		return print_output(history, route.text, err);
	json_auto_t *step = NULL;
	if (client_get(history->client, route.text, &step, err) < 0)
		return -1;
	if (!history->json && json_object_get(step, "process_id"))
		return print_output(history, route.text, err);
	print_json(step);
	return 0;
}

static int run(struct history *history, const char *sandbox, const char *step, struct error *err)
{
	history->client = connect_to_server(err);
	if (!history->client || find_history(history->client, sandbox, &history->id, err) < 0)
		return -1;
	if (step)
		return show_step(history, step, err);
	if (!history->purges)
		return list_steps(history, err);
	struct path route = path_of("/v1/sandboxes/%s/history", history->id.text);
	if (client_delete(history->client, route.text, err) < 0)
		return -1;
	print_line(history->id.text);
	return 0;
}

int history_main(char **argv)
{
	scoped(history) history = { 0 };
	// clang-format off
	const struct flag own[] = {
		{ "kind", 0, "KIND", "Only steps of this kind, such as command or file", .text = &history.kind },
		{ "json", 0, NULL, "Print JSON, a step a line", .on = &history.json },
		{ "raw", 0, NULL, "Print a step's output exactly, to a file or a pipe", .on = &history.raw },
		{ "asciicast", 0, NULL, "The same with its times, for asciinema", .on = &history.asciicast },
		{ "purge", 0, NULL, "Delete the whole history", .on = &history.purges },
		{ 0 },
	};
	// clang-format on
	const struct usage usage = {
		.synopsis = "history [FLAG...] SANDBOX [STEP]",
		.about = "Lists what was done in a sandbox, which may have been deleted, or prints "
			 "one step's\noutput. A step with * has a checkpoint, for `rewind`, `fork "
			 "--at` "
			 "and `diff --from`.",
		.tables = { own },
		.min_operands = 1,
		.max_operands = 2,
	};
	flags_parse(&usage, argv);
	const char *step = argv[1];
	if ((history.raw || history.asciicast) && !step)
		exit_with_usage(&usage, "--raw and --asciicast need a STEP");
	if (history.purges && (step || history.kind))
		exit_with_usage(&usage,
				"--purge deletes a whole history, and takes no STEP or --kind");
	if (history.raw && isatty(STDOUT_FILENO))
		exit_with_usage(&usage, "--raw is for a file or a pipe, not a terminal");
	struct error err;
	return run(&history, argv[0], step, &err) < 0 ? fail(&err, 1) : 0;
}

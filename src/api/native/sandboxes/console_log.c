/* The route for what a guest has printed on its console. */
#include "api/native/query.h"
#include "api/native/route.h"
#include "control/sandboxes/sandboxes.h"

struct log_query {
	int64_t tail;
};

// clang-format off
static const struct schema query_schema = { TYPE_OBJECT, FIELDS(
	{ "tail", INTEGER, "Returns only this many last lines.", INTO(log_query, tail) },
) };

static const struct schema log_schema = { TYPE_VIEW, FIELDS(
	{ "sandbox_id", STRING, "The sandbox's id." },
	{ "text", LENGTH(0, CONSOLE_MAX),
	  "The guest's own words, with no control character but line feeds." },
	{ "full", BOOLEAN, "Whether the log holds 256 KiB, so that later output is dropped." },
) };
// clang-format on

static struct bytes last_lines(struct bytes text, uint64_t count)
{
	size_t start = text.len;
	for (; start && count; count--)
		for (start--; start && text.at[start - 1] != '\n';)
			start--;
	bytes_split(&text, start, NULL);
	return text;
}

/* Of the control characters only line feeds stay, so that it is safe to print. */
static void make_plain(struct bytes raw, struct buffer *text)
{
	scoped(buffer) line = { 0 };
	for (size_t i = 0; i < raw.len; i++) {
		uint8_t byte = raw.at[i];
		if (byte != '\r' && byte != '\n')
			buffer_add_uint(&line, 1, byte == '\t' ? ' ' : byte ? byte : '?');
		if (byte != '\n' && i + 1 < raw.len)
			continue;
		if (line.len)
			text_make_printable((char *)line.at);
		buffer_printf(text, "%s%s", buffer_text(&line), byte == '\n' ? "\n" : "");
		buffer_drop(&line, line.len);
	}
}

static int get_logs(struct request *request, struct error *err)
{
	scoped(buffer) raw = { 0 }, text = { 0 };
	struct log_query query = { .tail = INT64_MAX };
	if (request_read_query(request, &query, err) < 0 ||
	    sandboxes_read_console(request->services->sandboxes, &request->caller,
				   request->params[0], &raw, err) < 0)
		return -1;
	make_plain(last_lines(buffer_bytes(&raw), (uint64_t)query.tail), &text);
	return reply_json(request, 200,
			  json_pack("{ss so sb}", "sandbox_id", request->params[0], "text",
				    json_text(buffer_text(&text)), "full", raw.len >= CONSOLE_MAX));
}

// clang-format off
static const struct route routes[] = {
	{ "GET", SANDBOX "/logs", KEY, get_logs, .served_at = AT_SANDBOX,
	  DOC("getLogs", "Get a sandbox's console log"),
	  .details = "The sandbox must be running or paused. The log begins when it last came into "
	    "memory.",
	  .query = &query_schema, REPLY(200, "The console log.", &log_schema) },
};
// clang-format on

const struct route_table console_log_routes = { "Sandboxes", routes, COUNT(routes) };

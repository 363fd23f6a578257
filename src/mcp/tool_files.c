/* The tools `read_file` and `write_file`. */
#include <inttypes.h>

#include "http/url.h"
#include "mcp/clip.h"
#include "mcp/tools.h"

#define READ_MAX KIB(32)
#define READ_TIMEOUT MINUTES(2)

static bool wants_base64(const struct tool_call *call)
{
	return text_equal(json_get_text(call->arguments, "encoding"), "base64");
}

static int read_range(struct tool_call *call, int64_t offset, size_t length, struct buffer *data,
		      struct error *err)
{
	json_auto_t *body = json_pack("{ss sI sI}", "path", json_get_text(call->arguments, "path"),
				      "offset", (json_int_t)offset, "length", (json_int_t)length);
	scoped(client_response) response = { 0 };
	struct path route = tool_route(call, "/files:read");
	struct client_request request = { "POST", route.text, body };
	if (client_open(call->session->client, &request, &response, err) < 0)
		return -1;
	return http_read_all(response.stream, &response.head.body, length, data,
			     deadline_in(READ_TIMEOUT), err);
}

static struct buffer content_route(const struct tool_call *call)
{
	struct buffer route = { 0 };
	buffer_add_text(&route, tool_route(call, "/files/content?path=").text);
	url_encode(json_get_text(call->arguments, "path"), &route);
	return route;
}

/* Returns 0 if the size is not known, as in /proc. */
static uint64_t size_of_file(const struct tool_call *call)
{
	scoped(buffer) route = content_route(call);
	scoped(client_response) response = { 0 };
	struct client_request request = { "HEAD", buffer_text(&route) };
	if (client_open(call->session->client, &request, &response, &(struct error){ 0 }) < 0)
		return 0;
	uint64_t size;
	if (!text_to_u64(h1_get(&response.head, "Content-Length"), &size))
		return 0;
	return size;
}

static void report_remainder(struct tool_call *call, uint64_t next)
{
	uint64_t size = size_of_file(call);
	json_object_set_new(call->result, "next_offset", json_integer((json_int_t)next));
	struct path amount = path_of("more follows");
	if (size > next)
		amount = path_of("%" PRIu64 " of %" PRIu64 " bytes follow", size - next, size);
	json_object_set_new(call->result, "left_out",
			    json_sprintf("%s; read on from next_offset", amount.text));
}

int tool_read_file(struct tool_call *call, struct error *err)
{
	int64_t offset = json_get_int(call->arguments, "offset");
	scoped(buffer) data = { 0 }, encoded = { 0 };
	if (tool_open_sandbox(call, err) < 0 ||
	    read_range(call, offset, READ_MAX + 1, &data, err) < 0)
		return -1;
	struct bytes shown = buffer_bytes(&data);
	if (shown.len > READ_MAX) {
		shown.len = wants_base64(call) ? READ_MAX : utf8_whole_length(shown.at, READ_MAX);
		report_remainder(call, (uint64_t)offset + shown.len);
	}
	if (wants_base64(call)) {
		base64_encode(shown, &encoded);
		shown = buffer_bytes(&encoded);
	}
	json_t *content = legible_text(shown);
	if (!bytes_equal(shown, bytes_of_text(json_string_value(content))))
		json_object_set_new(
			call->result, "warning",
			json_string("Bytes that are not text are shown as ?; base64 keeps them."));
	json_object_set_new(call->result, "content", content);
	return 0;
}

int tool_write_file(struct tool_call *call, struct error *err)
{
	const json_t *content = json_object_get(call->arguments, "content");
	struct bytes data = bytes_of(json_string_value(content), json_string_length(content));
	scoped(buffer) decoded = { 0 };
	if (wants_base64(call) && data.len) {
		if (!base64_decode(data, &decoded))
			return error_set(err, ERR_INVALID, "content is not padded base64");
		data = buffer_bytes(&decoded);
	}
	if (tool_open_sandbox(call, err) < 0)
		return -1;
	scoped(buffer) route = content_route(call);
	buffer_printf(&route, "&parents=true&append=%s",
		      json_get_bool(call->arguments, "append") ? "true" : "false");
	struct client_request request = { "PUT", buffer_text(&route), .raw = data };
	if (client_call(call->session->client, &request, NULL, err) < 0)
		return -1;
	json_object_set_new(call->result, "bytes_written", json_integer((json_int_t)data.len));
	return 0;
}

#include "api/native/sessions/feed.h"

#include <inttypes.h>

#include "base/encoding.h"
#include "http/sse.h"

#define FLUSH_AT KIB(128)

void feed_clear(struct feed *feed)
{
	buffer_clear(&feed->out);
}

static void begin(struct feed *feed, const char *type, uint64_t id)
{
	if (!feed->socket)
		sse_begin(&feed->out, type, id);
}

static void end(struct feed *feed)
{
	if (feed->socket) {
		websocket_put(feed->socket,
			      (struct websocket_message){ false, buffer_bytes(&feed->out) });
		feed->unflushed += feed->out.len;
		buffer_drop(&feed->out, SIZE_MAX);
	} else {
		sse_end(&feed->out);
		feed->unflushed = feed->out.len;
	}
	if (feed->unflushed >= FLUSH_AT)
		feed_flush(feed);
}

void feed_put(struct feed *feed, const char *type, uint64_t id, json_t *fields)
{
	json_auto_t *event = json_pack("{ss}", "type", type);
	json_object_update_new(event, fields);
	begin(feed, type, id);
	json_write(event, &feed->out);
	end(feed);
}

void feed_put_output(struct feed *feed, uint64_t id, uint64_t seq, const struct output_piece *chunk)
{
	const char *type = chunk->is_stderr ? "stderr" : "stdout";
	begin(feed, type, id);
	buffer_printf(&feed->out, "{\"type\":\"%s\",\"seq\":%" PRIu64 ",\"data_base64\":\"", type,
		      seq);
	base64_encode(chunk->data, &feed->out);
	buffer_add_text(&feed->out, "\"}");
	end(feed);
}

void feed_put_attached(struct feed *feed)
{
	struct node_info node;
	node_describe(feed->request->services->node, &node);
	feed_put(feed, "attached", 0,
		 json_pack("{ss si ss}", "session_id", feed->session_id, "route_generation", 1,
			   "current_node_id", node.id));
}

void feed_put_error(struct feed *feed, const char *code, const struct error *err)
{
	const char *message = error_message_for(err, feed->request->id);
	feed_put(feed, "error", 0,
		 json_pack("{ss so sb so*}", "code", code, "message", json_text_or_null(message),
			   "retryable", err->kind != ERR_INTERNAL && error_retryable(err),
			   "details", error_details_object(err)));
}

void feed_put_closed(struct feed *feed, const char *reason)
{
	feed_put(feed, "closed", 0, json_pack("{ss}", "reason", reason));
}

void feed_put_heartbeat(struct feed *feed)
{
	if (feed->socket)
		websocket_put_ping(feed->socket);
	else
		buffer_add_text(&feed->out, SSE_HEARTBEAT);
}

void feed_flush(struct feed *feed)
{
	struct error gone;
	scoped(buffer) batch = feed->out;
	feed->out = (struct buffer){ 0 };
	feed->unflushed = 0;
	if ((feed->socket
		     ? websocket_flush(feed->socket, &gone)
		     : http_write_stream(feed->request->call, buffer_bytes(&batch), &gone)) < 0)
		feed->client_gone = true;
}

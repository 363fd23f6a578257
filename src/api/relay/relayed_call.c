#include "api/relay/relayed_call.h"

#include "api/ingress/forward.h"
#include "api/relay/relay.h"
#include "base/alloc.h"
#include "base/fiber.h"
#include "base/log.h"
#include "net/relay.h"

#define REPEATABLE_BODY_MAX KIB(32)

static void hang_up(struct relayed_call *relayed)
{
	task_clear(&relayed->upload);
	if (relayed->link)
		node_links_give_back(relayed->links, take(relayed->link),
				     h1_channel_reusable(&relayed->node));
	h1_channel_clear(&relayed->node);
	relayed->node = (struct h1_channel){ 0 };
}

void relayed_call_clear(struct relayed_call *relayed)
{
	hang_up(relayed);
	envelope_clear(&relayed->request);
	envelope_clear(&relayed->reply);
}

static bool is_small(const struct h1_head *head)
{
	return head->body.framing == H1_LENGTH && head->body.left <= REPEATABLE_BODY_MAX;
}

static bool is_written_anew(const struct relayed_call *relayed, const char *name)
{
	return text_among_any_case(name, STRINGS("host", "transfer-encoding")) ||
	       (relayed->is_repeatable &&
		text_among_any_case(name, STRINGS("content-length", "expect")));
}

int relayed_call_open(struct relayed_call *relayed, const struct buffer *body, struct error *err)
{
	const struct h1_head *head = http_call_head(relayed->call);
	struct envelope *request = &relayed->request;
	relayed->is_repeatable = body || is_small(head);
	if (body)
		relayed->body = buffer_bytes(body);
	else if (relayed->is_repeatable && !h1_body_done(&head->body) &&
		 http_call_body(relayed->call, REPEATABLE_BODY_MAX, &relayed->body, err) < 0)
		return -1;
	request->head.method = head->method;
	request->head.target = head->target;
	request->authority = h1_get(head, "Host") ? h1_get(head, "Host") : "localhost";
	request->has_body = !relayed->is_repeatable || relayed->body.len;
	for (const struct h1_field *field = head->fields; field < head->fields + head->field_count;
	     field++)
		if (!is_written_anew(relayed, field->name) &&
		    envelope_add(request, field->name, field->value, err) < 0)
			return -1;
	auto_free char *length = xformat("%zu", relayed->body.len);
	if (relayed->is_repeatable && (relayed->body.len || h1_get(head, "Content-Length")) &&
	    envelope_add(request, "Content-Length", envelope_keep(request, bytes_of_text(length)),
			 err) < 0)
		return -1;
	if (envelope_add(request, REQUEST_ID_FIELD, http_call_record(relayed->call)->id, err) < 0)
		return -1;
	http_call_interrupt_on_hangup(relayed->call);
	if (came_by_https(relayed->call))
		return envelope_set(request, "X-Forwarded-Proto", "https", err);
	return 0;
}

/* A node that stops reading may still have a reply; a client that breaks off ends it all. */
static void upload(void *arg)
{
	struct relayed_call *relayed = arg;
	if (channel_pass_body(&relayed->client->channel, &relayed->node.channel,
			      &(struct error){ 0 }) == CHANNEL_READ_FAILED)
		stream_reset(relayed->node.stream);
}

static int send_request(struct relayed_call *relayed, struct error *err)
{
	struct channel *node = &relayed->node.channel;
	if (node->ops->write_head(node, &relayed->request, err) < 0)
		return -1;
	if (relayed->is_repeatable) {
		if (node->ops->write_body(node, relayed->body, err) < 0)
			return -1;
		return node->ops->write_end(node, NULL, err);
	}
	relayed->client = http_call_take(relayed->call);
	return task_start(&relayed->upload, upload, relayed, err);
}

static int await_reply(struct relayed_call *relayed, struct error *err)
{
	struct channel *node = &relayed->node.channel,
		       *client = relayed->client ? &relayed->client->channel : NULL;
	for (;;) {
		envelope_clear(&relayed->reply);
		if (node->ops->read_reply(node, &relayed->reply, deadline_in(CHANNEL_STALL_TIMEOUT),
					  err) < 0) {
			if (err->kind != ERR_TIMEOUT || fiber_interrupted() ||
			    !relayed->upload.is_running)
				return -1;
		} else if (relayed->reply.head.status >= 200 || relayed->reply.head.status == 101) {
			return 0;
		} else if (client && (client->ops->write_head(client, &relayed->reply, err) < 0 ||
				      client->ops->flush(client, err) < 0)) {
			return -1;
		}
	}
}

int relayed_call_ask(struct relayed_call *relayed, const char *node_id, struct error *err)
{
	hang_up(relayed);
	relayed->link = node_links_take(relayed->links, node_id, err);
	if (relayed->link) {
		struct stream *stream = relayed->link->stream;
		relayed->node = h1_channel_on(stream);

		/* An upload may rightly stall for as long as its guest does. */
		tcp_expect_presence(stream, relayed->is_repeatable);
		if (send_request(relayed, err) == 0 && await_reply(relayed, err) == 0)
			return 0;
	}
	if (!fiber_interrupted())
		log_for_request("warning", http_call_record(relayed->call)->id, "%s: %s", node_id,
				err->text);
	return error_set(err, ERR_UNAVAILABLE, "the node that has to serve this cannot be reached");
}

bool relayed_call_may_try_elsewhere(const struct relayed_call *relayed)
{
	const struct h1_head *reply = &relayed->reply.head;
	return relayed->is_repeatable &&
	       (reply->status == 503 || h1_get(reply, NODE_IS_FULL_FIELD));
}

static void join_streams(struct relayed_call *relayed, struct stream *client)
{
	http_call_ignore_hangup(relayed->call);
	relayed->node.keep_alive = false;
	tcp_expect_presence(relayed->node.stream, false);
	if (client)
		relay(client, relayed->node.stream, (struct relay_options){ 0 });
}

void relayed_call_answer(struct relayed_call *relayed)
{
	struct error gone;
	struct envelope *reply = &relayed->reply;
	if (reply->head.status == 200 && text_equal(relayed->request.head.method, "CONNECT")) {
		task_clear(&relayed->upload);
		join_streams(relayed, http_call_switch(relayed->call, 200, &gone));
		return;
	}
	relayed->client = relayed->client ? relayed->client : http_call_take(relayed->call);
	struct channel *client = &relayed->client->channel;
	envelope_remove(reply, "Transfer-Encoding");
	if (reply->head.status != 101)
		envelope_remove(reply, "Connection");
	if (client->ops->write_head(client, reply, &gone) < 0)
		return;
	if (reply->head.status != 101)
		channel_pass_body(&relayed->node.channel, client, &gone);
	else if (client->ops->flush(client, &gone) == 0 && relayed->is_repeatable)
		join_streams(relayed, relayed->client->stream);
}

int relayed_call_read_body(struct relayed_call *relayed, size_t max, struct buffer *body,
			   struct error *err)
{
	struct channel *node = &relayed->node.channel;
	for (;;) {
		struct bytes data;
		if (node->ops->read_body(node, &data, deadline_in(CHANNEL_STALL_TIMEOUT), err) < 0)
			return -1;
		if (!data.len)
			return 0;
		if (data.len > max - body->len)
			return error_set(err, ERR_TOO_LARGE, "the node's reply is too long");
		buffer_add(body, data);
	}
}

#include "http/h1_channel.h"

#include "base/text.h"
#include "http/message.h"

#define WRITE_THROUGH_AT KIB(16)

static struct h1_channel *h1_of(struct channel *channel)
{
	return container_of(channel, struct h1_channel, channel);
}

static void take_head(struct h1_channel *h1, struct envelope *envelope)
{
	h1->in = envelope->head.body;
	h1->keep_alive = envelope->head.keep_alive;
	h1->head_read = envelope->head.status == 0 || envelope->head.status >= 200;
	envelope->has_body = !h1_body_done(&h1->in);
}

int h1_channel_read_request(struct h1_channel *h1, struct envelope *request, int64_t deadline,
			    struct error *err)
{
	h1->keep_alive = h1->is_head = h1->out_ended = false;
	if (http_read_request(h1->stream, &request->head, deadline, err) < 0)
		return -1;
	take_head(h1, request);
	h1->is_head = text_equal(request->head.method, "HEAD");
	h1->peer_is_1_0 = request->head.is_1_0;
	return 0;
}

static int read_reply(struct channel *channel, struct envelope *reply, int64_t deadline,
		      struct error *err)
{
	struct h1_channel *h1 = h1_of(channel);
	if (http_read_response(h1->stream, h1->is_head, &reply->head, deadline, err) < 0)
		return -1;
	take_head(h1, reply);
	return 0;
}

static int read_body(struct channel *channel, struct bytes *data, int64_t deadline,
		     struct error *err)
{
	struct h1_channel *h1 = h1_of(channel);
	return http_read_some(h1->stream, &h1->in, data, deadline, err);
}

static struct envelope *no_trailers(struct channel *channel)
{
	return NULL;
}

static int flush(struct channel *channel, struct error *err)
{
	struct h1_channel *h1 = h1_of(channel);
	if (!h1->out.len)
		return 0;
	int result = stream_write(h1->stream, buffer_bytes(&h1->out),
				  deadline_in(CHANNEL_STALL_TIMEOUT), err);
	buffer_clear(&h1->out);
	return result;
}

static void put_status_line(struct buffer *out, const struct h1_head *head)
{
	char digits[] = { DIGITS[head->status / 100 % 10], DIGITS[head->status / 10 % 10],
			  DIGITS[head->status % 10], ' ' };
	buffer_add_text(out, "HTTP/1.1 ");
	buffer_add(out, bytes_of(digits, sizeof(digits)));
	buffer_add_text(out, head->reason ? head->reason : h1_reason(head->status));
	buffer_add_text(out, "\r\n");
}

static void begin_request(struct h1_channel *h1, const struct envelope *request)
{
	h1->is_head = text_equal(request->head.method, "HEAD");
	h1->head_read = h1->out_ended = false;
	buffer_add_text(&h1->out, request->head.method);
	buffer_add_text(&h1->out, " ");
	buffer_add_text(&h1->out, request->head.target);
	buffer_add_text(&h1->out, " HTTP/1.1\r\n");
	h1_put_field(&h1->out, "Host", request->authority);
}

static int choose_framing(struct h1_channel *h1, const struct envelope *envelope, struct error *err)
{
	h1->framing = (struct h1_body){ .framing = H1_LENGTH };
	if (!envelope->has_body)
		return 0;
	const char *length = h1_get(&envelope->head, "Content-Length");
	if (!length)
		h1->framing.framing = h1->peer_is_1_0 ? H1_UNTIL_CLOSE : H1_CHUNKED;
	else if (!text_to_u64(length, &h1->framing.left))
		return error_set(err, ERR_INVALID, "Content-Length is not a number");
	return 0;
}

static int write_head(struct channel *channel, const struct envelope *envelope, struct error *err)
{
	struct h1_channel *h1 = h1_of(channel);
	const struct h1_head *head = &envelope->head;
	bool is_interim = head->status && head->status < 200;
	if (is_interim && h1->peer_is_1_0)
		return 0;
	if (choose_framing(h1, envelope, err) < 0)
		return -1;

	if (head->status >= 200 || head->status == 101) {
		h1->status = head->status;
		h1->answered_us = now_us();
	}
	if (head->status)
		put_status_line(&h1->out, head);
	else
		begin_request(h1, envelope);
	FOREACH_FIELD(field, envelope)
		h1_put_field(&h1->out, field->name, field->value);
	if (h1->framing.framing == H1_CHUNKED)
		h1_put_field(&h1->out, "Transfer-Encoding", "chunked");
	if (head->status >= 200 && !h1->keep_alive)
		h1_put_field(&h1->out, "Connection", "close");
	buffer_add_text(&h1->out, "\r\n");
	return 0;
}

static int write_body(struct channel *channel, struct bytes data, struct error *err)
{
	struct h1_channel *h1 = h1_of(channel);
	if (!data.len)
		return 0;
	if (h1->framing.framing == H1_LENGTH) {
		if (data.len > h1->framing.left)
			return error_set(err, ERR_INVALID,
					 "the body is longer than its Content-Length");
		h1->framing.left -= data.len;
	}
	if (h1->framing.framing == H1_CHUNKED)
		h1_put_chunk(&h1->out, data);
	else if (!h1->out.len && data.len >= WRITE_THROUGH_AT)
		return stream_write(h1->stream, data, deadline_in(CHANNEL_STALL_TIMEOUT), err);
	else
		buffer_add(&h1->out, data);
	if (h1->out.len >= WRITE_THROUGH_AT)
		return flush(channel, err);
	return 0;
}

static int write_end(struct channel *channel, const struct envelope *trailers, struct error *err)
{
	struct h1_channel *h1 = h1_of(channel);
	if (h1->framing.left)
		return error_set(err, ERR_INVALID, "the body is shorter than its Content-Length");
	if (h1->framing.framing == H1_CHUNKED)
		h1_put_chunk(&h1->out, bytes_of("", 0));
	h1->out_ended = flush(channel, err) == 0;
	return h1->out_ended ? 0 : -1;
}

static bool peer_has_left(struct channel *channel)
{
	return stream_peer_closed(h1_of(channel)->stream);
}

static const struct channel_ops h1_ops = {
	.read_reply = read_reply,
	.read_body = read_body,
	.trailers = no_trailers,
	.write_head = write_head,
	.write_body = write_body,
	.write_end = write_end,
	.flush = flush,
	.peer_has_left = peer_has_left,
};

struct h1_channel h1_channel_on(struct stream *stream)
{
	return (struct h1_channel){ .channel.ops = &h1_ops, .stream = stream };
}

struct h1_channel h1_channel_after(struct stream *stream, const struct h1_head *request)
{
	return (struct h1_channel){
		.channel.ops = &h1_ops,
		.stream = stream,
		.keep_alive = request->keep_alive,
		.is_head = text_equal(request->method, "HEAD"),
		.peer_is_1_0 = request->is_1_0,
		.in = request->body,
		.head_read = true,
	};
}

void h1_channel_clear(struct h1_channel *h1)
{
	buffer_clear(&h1->out);
}

bool h1_channel_reusable(const struct h1_channel *h1)
{
	return h1->keep_alive && h1->head_read && h1_body_done(&h1->in) && h1->out_ended;
}

/* One stream of an HTTP/2 connection, as a channel. */
#include "base/alloc.h"
#include "base/text.h"
#include "http/h2_private.h"

#define UNSENT_MAX KIB(32)

static struct h2_stream *stream_of(struct channel *channel)
{
	return container_of(channel, struct h2_stream, channel);
}

static bool is_over(const struct h2_stream *stream)
{
	return stream->closed || stream->h2->dead;
}

/* Fails without waiting if the stream is over. */
static int await_change(struct h2_stream *stream, int64_t deadline, struct error *err)
{
	if (stream->refused)
		return error_set(err, ERR_BUSY, "the stream was refused");
	if (stream->closed)
		return error_set(err, ERR_UNAVAILABLE, "the stream was reset");
	if (stream->h2->dead)
		return error_set(err, ERR_UNAVAILABLE, "connection lost");
	if (waitq_wait(&stream->changed, deadline))
		return 0;
	if (fiber_interrupted())
		return error_set(err, ERR_UNAVAILABLE, "interrupted");
	return error_set(err, ERR_TIMEOUT, "timed out");
}

static int read_reply(struct channel *channel, struct envelope *reply, int64_t deadline,
		      struct error *err)
{
	struct h2_stream *stream = stream_of(channel);
	while (!stream->head_count)
		if (await_change(stream, deadline, err) < 0)
			return -1;
	*reply = *stream->heads[0];
	free(stream->heads[0]);
	stream->head_count--;
	for (size_t i = 0; i < stream->head_count; i++)
		stream->heads[i] = stream->heads[i + 1];
	return 0;
}

/* The peer's window opens for a piece only when the owner comes back for the next one. */
static int read_body(struct channel *channel, struct bytes *data, int64_t deadline,
		     struct error *err)
{
	struct h2_stream *stream = stream_of(channel);
	if (stream->last_read.len && !stream->in_ended) {
		nghttp2_session_consume_stream(stream->h2->session, stream->id,
					       stream->last_read.len);
		waitq_wake(&stream->h2->has_output);
	}
	buffer_clear(&stream->last_read);
	while (!stream->in.len && !stream->in_ended)
		if (await_change(stream, deadline, err) < 0)
			return -1;
	stream->last_read = stream->in;
	stream->in = (struct buffer){ 0 };
	*data = buffer_bytes(&stream->last_read);
	return 0;
}

static struct envelope *trailers(struct channel *channel)
{
	return stream_of(channel)->trailers;
}

struct field_list {
	nghttp2_nv items[H1_FIELDS_MAX + 4];
	size_t count;
};

/* nghttp2 copies the name and the value, and puts the name in lower case. */
static void list_add(struct field_list *list, const char *name, const char *value)
{
	list->items[list->count++] =
		(nghttp2_nv){ (uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value) };
}

static void list_add_fields(struct field_list *list, const struct envelope *envelope)
{
	FOREACH_FIELD(field, envelope) {
		list_add(list, field->name, field->value);
		if (field->is_sensitive)
			list->items[list->count - 1].flags = NGHTTP2_NV_FLAG_NO_INDEX;
	}
}

static ssize_t provide_body(nghttp2_session *session, int32_t id, uint8_t *into, size_t room,
			    uint32_t *flags, nghttp2_data_source *unused, void *h2)
{
	struct h2_stream *stream = h2_stream_find(h2, id);
	if (!stream)
		return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
	size_t n = lesser(room, stream->out.len - stream->out_sent);
	memcpy(into, buffer_text(&stream->out) + stream->out_sent, n);
	stream->out_sent += n;
	if (stream->out_sent < stream->out.len)
		return (ssize_t)n;

	buffer_clear(&stream->out);
	stream->out_sent = 0;
	waitq_wake(&stream->changed);
	if (!stream->out_ending)
		return n ? (ssize_t)n : NGHTTP2_ERR_DEFERRED;
	*flags |= NGHTTP2_DATA_FLAG_EOF;
	if (stream->out_trailers && stream->out_trailers->head.field_count) {
		struct field_list list = { .count = 0 };
		list_add_fields(&list, stream->out_trailers);
		*flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
		nghttp2_submit_trailer(session, id, list.items, list.count);
	}
	return (ssize_t)n;
}

static int32_t submit(struct h2_stream *stream, const struct envelope *envelope)
{
	nghttp2_session *session = stream->h2->session;
	const struct h1_head *head = &envelope->head;
	const nghttp2_data_provider provider = { .read_callback = provide_body };
	const nghttp2_data_provider *body = envelope->has_body ? &provider : NULL;
	struct field_list list;
	char status[8];
	list.count = 0;
	if (head->status) {
		text_print(status, "%d", head->status);
		list_add(&list, ":status", status);
	} else {
		list_add(&list, ":method", head->method);
		list_add(&list, ":scheme", stream->h2->scheme);
		list_add(&list, ":authority", envelope->authority);
		list_add(&list, ":path", head->target);
	}
	list_add_fields(&list, envelope);
	if (!head->status)
		return nghttp2_submit_request(session, NULL, list.items, list.count, body, NULL);
	if (head->status < 200)
		return nghttp2_submit_headers(session, 0, stream->id, NULL, list.items, list.count,
					      NULL);
	return nghttp2_submit_response(session, stream->id, list.items, list.count, body);
}

static int write_head(struct channel *channel, const struct envelope *envelope, struct error *err)
{
	struct h2_stream *stream = stream_of(channel);
	if (is_over(stream))
		return await_change(stream, DONT_WAIT, err);
	int32_t id = submit(stream, envelope);
	if (id < 0)
		return error_set(err, ERR_UNAVAILABLE, "HTTP/2: %s", nghttp2_strerror(id));
	if (!stream->id)
		h2_stream_set_id(stream, id);
	waitq_wake(&stream->h2->has_output);
	return 0;
}

static void resume_output(struct h2_stream *stream)
{
	nghttp2_session_resume_data(stream->h2->session, stream->id);
	waitq_wake(&stream->h2->has_output);
}

static int write_body(struct channel *channel, struct bytes data, struct error *err)
{
	struct h2_stream *stream = stream_of(channel);
	while (stream->out.len >= UNSENT_MAX || is_over(stream))
		if (await_change(stream, deadline_in(CHANNEL_STALL_TIMEOUT), err) < 0)
			return -1;
	buffer_add(&stream->out, data);
	resume_output(stream);
	return 0;
}

static int write_end(struct channel *channel, const struct envelope *last_fields, struct error *err)
{
	struct h2_stream *stream = stream_of(channel);
	stream->out_ending = true;
	stream->out_trailers = last_fields;
	resume_output(stream);
	int result = 0;
	while (!stream->out_ended && result == 0)
		result = await_change(stream, deadline_in(CHANNEL_STALL_TIMEOUT), err);
	stream->out_ending = false;
	stream->out_trailers = NULL;
	return result;
}

/* The connection's writer needs no prompting. */
static int flush(struct channel *channel, struct error *err)
{
	return 0;
}

static bool peer_has_left(struct channel *channel)
{
	return is_over(stream_of(channel));
}

static const struct channel_ops h2_ops = {
	.read_reply = read_reply,
	.read_body = read_body,
	.trailers = trailers,
	.write_head = write_head,
	.write_body = write_body,
	.write_end = write_end,
	.flush = flush,
	.peer_has_left = peer_has_left,
};

struct h2_stream *h2_stream_new(struct h2 *h2)
{
	struct h2_stream *stream = xzalloc(sizeof(*stream));
	*stream = (struct h2_stream){ .channel.ops = &h2_ops, .h2 = h2 };
	return stream;
}

void h2_stream_set_id(struct h2_stream *stream, int32_t id)
{
	stream->id = id;
	HASH_ADD_INT(stream->h2->streams, id, stream);
}

struct h2_stream *h2_stream_find(struct h2 *h2, int32_t id)
{
	struct h2_stream *stream;
	HASH_FIND_INT(h2->streams, &id, stream);
	return stream;
}

void h2_stream_announce_end(struct h2_stream *stream)
{
	waitq_wake(&stream->changed);
	if (stream->on_reset && !stream->out_ended)
		fiber_interrupt(take(stream->on_reset));
}

static void envelope_free(struct envelope *envelope)
{
	if (envelope)
		envelope_clear(envelope);
	free(envelope);
}

void h2_stream_free(struct h2_stream *stream)
{
	if (stream->id)
		HASH_DEL(stream->h2->streams, stream);
	envelope_free(stream->arriving);
	envelope_free(stream->trailers);
	while (stream->head_count)
		envelope_free(stream->heads[--stream->head_count]);
	buffer_clear(&stream->cookie);
	buffer_clear(&stream->in);
	buffer_clear(&stream->last_read);
	buffer_clear(&stream->out);
	free(stream);
}

struct channel *h2_channel_open(struct h2 *h2)
{
	struct h2_stream *stream = h2_stream_new(h2);
	stream->has_owner = true;
	h2->channels++;
	return &stream->channel;
}

void h2_channel_interrupt_on_reset(struct channel *channel)
{
	if (is_over(stream_of(channel)))
		fiber_interrupt(fiber_self());
	else
		stream_of(channel)->on_reset = fiber_self();
}

void h2_channel_refuse(struct channel *channel)
{
	stream_of(channel)->refused = true;
}

static uint32_t reset_code(const struct h2_stream *stream)
{
	if (!stream->h2->accept)
		return NGHTTP2_CANCEL;
	if (stream->refused)
		return NGHTTP2_REFUSED_STREAM;
	/* RFC 9113, section 8.1: after a whole reply, the rest of a request is waived. */
	if (stream->out_ended)
		return NGHTTP2_NO_ERROR;
	return NGHTTP2_INTERNAL_ERROR;
}

void h2_channel_close(struct channel *channel)
{
	struct h2_stream *stream = stream_of(channel);
	struct h2 *h2 = stream->h2;
	if (stream->id && !is_over(stream)) {
		nghttp2_submit_rst_stream(h2->session, 0, stream->id, reset_code(stream));
		waitq_wake(&h2->has_output);
	}
	h2_stream_free(stream);
	h2->channels--;
	if (h2->dead)
		waitq_wake(&h2->changed);
}

#include "gateway/recording/recorder.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/fiber.h"
#include "base/file.h"

#define FLUSHED_AT KIB(256)
#define FLUSHED_AFTER_MS 2
#define RETRIED_AFTER SECONDS(1)
#define LAST_RECORDS_ROOM 64
#define EXCHANGE_SIZE 8
#define NOTES_MAX 64

static struct {
	bool is_on;
	bool is_stuck; /* a write has failed, and `out` has the rest of it */
	int fd;
	uint64_t written, limit;
	struct buffer out; /* one write for many small records */
	struct waitq has_output;
	struct strings notes; /* so each is made once */
} recorder;

static uint64_t next_offset(void)
{
	return recorder.written + recorder.out.len;
}

static void put_record(enum traffic_record kind, uint64_t exchange, struct bytes value)
{
	if (!recorder.out.len)
		waitq_wake(&recorder.has_output);
	field_put_head(&recorder.out, kind, EXCHANGE_SIZE + value.len);
	buffer_add_uint(&recorder.out, EXCHANGE_SIZE, exchange);
	buffer_add(&recorder.out, value);
}

/* Recording does not resume after a failed write, since replies with holes would be wrong data. The
 * write itself is finished once the disk takes it, with a note that tells a replay why. */
static void stop_after_failed_write(void)
{
	scoped(buffer) fields = { 0 };
	field_put_text(&fields, TF_VALUE, "the traffic after a write to the server's disk failed");
	put_record(TRAFFIC_UNRECORDED, next_offset(), buffer_bytes(&fields));
	recording_end_write(&recorder.out, recorder.written);
	recorder.is_on = false;
	recorder.is_stuck = true;
}

void recorder_flush(void)
{
	if (!recorder.out.len)
		return;
	if (!recorder.is_stuck)
		recording_end_write(&recorder.out, recorder.written);
	ssize_t written = write(recorder.fd, recorder.out.at, recorder.out.len);
	if (written > 0) {
		recorder.written += (uint64_t)written;
		buffer_drop(&recorder.out, (size_t)written);
	}
	if (recorder.out.len && !recorder.is_stuck)
		stop_after_failed_write();
}

static void add_record(enum traffic_record kind, uint64_t exchange, struct bytes value)
{
	if (!recorder.is_on)
		return;
	if (next_offset() + value.len + LAST_RECORDS_ROOM > recorder.limit) {
		/* The gateway before this one may have said so, and used up the room. */
		if (next_offset() < recorder.limit)
			put_record(TRAFFIC_FULL, 0, bytes_of("", 0));
		recorder.is_on = false;
		return;
	}
	put_record(kind, exchange, value);
	if (recorder.out.len >= FLUSHED_AT)
		recorder_flush();
}

static void flush_forever(void *unused)
{
	for (;;) {
		if (!recorder.out.len)
			waitq_wait(&recorder.has_output, NEVER);
		fiber_sleep(recorder.is_stuck ? RETRIED_AFTER : FLUSHED_AFTER_MS);
		recorder_flush();
	}
}

int recorder_start(int fd, uint64_t limit, struct error *err)
{
	struct stat status;
	if (fstat(fd, &status) < 0)
		return error_sys(err, "examine the recording");
	recorder.fd = fd;
	recorder.written = (uint64_t)status.st_size;
	recorder.limit = limit;
	recorder.is_on = true;
	return fiber_spawn(flush_forever, NULL, err);
}

void recorder_note_lookup(const char *name, int code)
{
	if (!recorder.is_on)
		return;
	scoped(buffer) fields = { 0 };
	field_put_text(&fields, TF_HOST, name);
	field_put_u64(&fields, TF_STATUS, (uint64_t)code);
	add_record(TRAFFIC_LOOKUP, next_offset(), buffer_bytes(&fields));
}

void recorder_note_unrecorded(const char *what, const struct destination *to)
{
	if (!recorder.is_on || recorder.notes.count == NOTES_MAX)
		return;
	struct path note = path_of("%s to %s:%u", what, destination_host(to).text, to->port);
	if (strings_contain(&recorder.notes, note.text))
		return;
	strings_add(&recorder.notes, "%s", note.text);
	scoped(buffer) fields = { 0 };
	field_put_text(&fields, TF_VALUE, note.text);
	add_record(TRAFFIC_UNRECORDED, next_offset(), buffer_bytes(&fields));
}

static void put_fields(struct buffer *out, const struct envelope *envelope)
{
	FOREACH_FIELD(field, envelope) {
		field_put_text(out, TF_NAME, field->name);
		field_put_text(out, TF_VALUE, field->value);
	}
}

static void add_body(enum traffic_record kind, uint64_t exchange, struct bytes data)
{
	for (struct bytes piece; data.len;) {
		bytes_split(&data, lesser(data.len, FLUSHED_AT), &piece);
		add_record(kind, exchange, piece);
	}
}

static struct recorded_channel *own(struct channel *channel)
{
	return container_of(channel, struct recorded_channel, channel);
}

static int read_reply(struct channel *channel, struct envelope *reply, int64_t deadline,
		      struct error *err)
{
	struct channel *guest = own(channel)->guest;
	return guest->ops->read_reply(guest, reply, deadline, err);
}

static int read_body(struct channel *channel, struct bytes *data, int64_t deadline,
		     struct error *err)
{
	struct recorded_channel *recorded = own(channel);
	if (recorded->guest->ops->read_body(recorded->guest, data, deadline, err) < 0)
		return -1;
	add_body(TRAFFIC_REQUEST_BODY, recorded->exchange, *data);
	if (!data->len && !recorded->has_request_ended)
		add_record(TRAFFIC_REQUEST_BODY, recorded->exchange, *data);
	recorded->has_request_ended |= !data->len;
	return 0;
}

static struct envelope *trailers(struct channel *channel)
{
	struct channel *guest = own(channel)->guest;
	return guest->ops->trailers(guest);
}

static int write_head(struct channel *channel, const struct envelope *reply, struct error *err)
{
	struct recorded_channel *recorded = own(channel);
	if (reply->head.status >= 200) {
		scoped(buffer) fields = { 0 };
		field_put_u64(&fields, TF_STATUS, (uint64_t)reply->head.status);
		field_put_u64(&fields, TF_HAS_BODY, reply->has_body);
		put_fields(&fields, reply);
		add_record(TRAFFIC_REPLY, recorded->exchange, buffer_bytes(&fields));
	}
	return recorded->guest->ops->write_head(recorded->guest, reply, err);
}

static int write_body(struct channel *channel, struct bytes data, struct error *err)
{
	struct recorded_channel *recorded = own(channel);
	add_body(TRAFFIC_REPLY_BODY, recorded->exchange, data);
	return recorded->guest->ops->write_body(recorded->guest, data, err);
}

static int write_end(struct channel *channel, const struct envelope *last_fields, struct error *err)
{
	struct recorded_channel *recorded = own(channel);
	scoped(buffer) fields = { 0 };
	if (last_fields)
		put_fields(&fields, last_fields);
	add_record(TRAFFIC_END, recorded->exchange, buffer_bytes(&fields));
	recorded->has_reply_ended = true;
	return recorded->guest->ops->write_end(recorded->guest, last_fields, err);
}

static int flush(struct channel *channel, struct error *err)
{
	struct channel *guest = own(channel)->guest;
	return guest->ops->flush(guest, err);
}

static bool peer_has_left(struct channel *channel)
{
	struct channel *guest = own(channel)->guest;
	return guest->ops->peer_has_left(guest);
}

struct channel *recorded_channel_begin(struct recorded_channel *recorded, struct channel *guest,
				       const struct destination *to, const struct envelope *request)
{
	static const struct channel_ops ops = {
		.read_reply = read_reply,
		.read_body = read_body,
		.trailers = trailers,
		.write_head = write_head,
		.write_body = write_body,
		.write_end = write_end,
		.flush = flush,
		.peer_has_left = peer_has_left,
	};
	if (!recorder.is_on)
		return guest;
	*recorded = (struct recorded_channel){ { &ops }, guest, next_offset() };
	scoped(buffer) fields = { 0 };
	field_put_text(&fields, TF_HOST, destination_host(to).text);
	field_put_u64(&fields, TF_PORT, to->port);
	field_put_text(&fields, TF_METHOD, request->head.method);
	field_put_text(&fields, TF_TARGET, request->head.target);
	field_put_u64(&fields, TF_HAS_BODY, request->has_body);
	put_fields(&fields, request);
	add_record(TRAFFIC_REQUEST, recorded->exchange, buffer_bytes(&fields));
	return &recorded->channel;
}

void recorded_channel_clear(struct recorded_channel *recorded)
{
	if (!recorded->guest || recorded->has_reply_ended)
		return;
	scoped(buffer) fields = { 0 };
	field_put_u64(&fields, TF_GUEST_LEFT, peer_has_left(&recorded->channel));
	add_record(TRAFFIC_BROKEN, recorded->exchange, buffer_bytes(&fields));
}

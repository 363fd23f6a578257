#include "node/guest/stream.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/task.h"
#include "wire/fields.h"
#include "wire/frame.h"

#define STREAMS_MAX 256
#define OPEN_TIMEOUT SECONDS(30)
#define CALLER_CHECKED_EVERY SECONDS(10)
#define RETRY_WAIT 100

/* With many streams at once, large pieces would fill the guest's memory and the link's queue. */
#define MANY_STREAMS 8
#define SMALL_PIECE KIB(32)

struct guest_stream {
	struct stream_entry entry;
	struct guest_link *link;
	struct stream *caller; /* our end of a socket */
	bool guest_has_ended;  /* its output, in good order */
};

static struct agent_call call_about(enum agent_message type, const struct guest_stream *stream)
{
	struct agent_call call = { .type = type };
	field_put_u64(&call.request, AF_STREAM, stream->entry.id);
	return call;
}

/* Ends the stream on both sides. The agent answers the calls under way with a failure. */
static void cut(struct guest_stream *stream)
{
	if (!stream->entry.is_cut) {
		scoped(agent_call) call = call_about(AGENT_CLOSE, stream);
		guest_link_tell(stream->link, &call);
		stream->entry.is_cut = true;
	}
	if (stream->guest_has_ended)
		stream_abort(stream->caller);
	else
		stream_break_off(stream->caller);
}

void guest_stream_free(struct guest_stream *stream)
{
	if (!stream)
		return;
	cut(stream);
	guest_link_remove_stream(stream->link, &stream->entry);
	guest_link_release(stream->link);
	stream_free(stream->caller);
	free(stream);
}
DEFINE_OWNED(guest_stream, guest_stream_free);

/* Looks at the caller's socket without waiting. A hang-up counts as any of the `events`. */
static bool poll_caller(const struct guest_stream *stream, short events)
{
	struct pollfd end = { .fd = watch_fd(stream_watch(stream->caller)), .events = events };
	return poll(&end, 1, 0) > 0;
}

static bool caller_has_left(const struct guest_stream *stream)
{
	return poll_caller(stream, 0);
}

static size_t piece_size(const struct guest_stream *stream)
{
	return stream->link->stream_count > MANY_STREAMS ? SMALL_PIECE : AGENT_READ_MAX;
}

/* Repeats a call until the agent answers it, which its offset makes safe. */
static int ask(struct guest_stream *stream, struct agent_call *call, int64_t deadline,
	       struct error *err)
{
	const struct vmm_process *vmm = stream->link->vmm;
	while (!stream->entry.is_cut && !vmm->ending && !vmm->exited) {
		int64_t next_check = deadline_in(CALLER_CHECKED_EVERY);
		if (guest_link_call(stream->link, call, lesser(deadline, next_check), err) == 0)
			return 0;
		if (call->refused || now_ms() >= deadline)
			return -1;
		/* A guest that has finished in good order is still owed what the caller sent. */
		if (!stream->guest_has_ended && caller_has_left(stream))
			return -1;
		if (!fiber_sleep(err->kind == ERR_TIMEOUT ? 0 : RETRY_WAIT))
			return -1;
	}
	return guest_not_running(err);
}

/* One piece of the guest's output, on its way to the caller. */
struct delivery {
	struct guest_stream *stream;
	struct buffer reply;
	struct task task;
};

static void delivery_clear(struct delivery *delivery)
{
	task_clear(&delivery->task);
	buffer_clear(&delivery->reply);
}

static void deliver(void *arg)
{
	struct delivery *delivery = arg;
	struct bytes data = field_get(buffer_bytes(&delivery->reply), AF_DATA);
	struct error ignored;
	if (stream_write(delivery->stream->caller, data, NEVER, &ignored) < 0)
		cut(delivery->stream);
	buffer_clear(&delivery->reply);
}

/* Copies from the guest to the caller. The guest prepares the next piece during each delivery. */
static void pull(void *arg)
{
	struct guest_stream *stream = arg;
	scoped(delivery) delivery = { .stream = stream };
	struct error err;
	for (uint64_t offset = 0;;) {
		scoped(agent_call) call = call_about(AGENT_PULL, stream);
		field_put_u64(&call.request, AF_OFFSET, offset);
		field_put_u64(&call.request, AF_LENGTH, piece_size(stream));
		int asked = ask(stream, &call, NEVER, &err);
		bool is_delivered = task_await(&delivery.task, NEVER);
		if (asked < 0 || !is_delivered || stream->entry.is_cut)
			break;

		size_t length = field_get(buffer_bytes(&call.reply), AF_DATA).len;
		if (!length) {
			stream->guest_has_ended = true;
			stream_end_output(stream->caller);
			return;
		}
		offset += length;
		delivery.reply = call.reply;
		call.reply = (struct buffer){ 0 };
		if (task_start(&delivery.task, deliver, &delivery, &err) < 0)
			break;
	}
	cut(stream);
}

/* Waits for a first byte from the caller, and then takes what else has come, up to one piece.
 * The result is empty at the end of the input, and after a failure. */
static struct bytes gather(struct guest_stream *stream)
{
	for (;;) {
		size_t have = stream_peek(stream->caller).len;
		if (have >= piece_size(stream))
			break;
		if (have && !poll_caller(stream, POLLIN))
			break;
		size_t expected = have ? piece_size(stream) : 0;
		struct error ignored;
		if (stream_require_of(stream->caller, expected, NEVER, &ignored) < 0)
			break;
	}
	struct bytes input = stream_peek(stream->caller);
	size_t most = piece_size(stream);
	return bytes_of(input.at, lesser(input.len, most));
}

/* Copies from the caller to the guest. An empty piece closes the guest's input. */
static int push(struct guest_stream *stream, struct error *err)
{
	for (uint64_t offset = 0;;) {
		struct bytes piece = gather(stream);
		struct bytes rest = stream_peek(stream->caller);
		bytes_split(&rest, marker_free_length(piece), &piece);
		if (!piece.len && caller_has_left(stream))
			return error_set(err, ERR_UNAVAILABLE, "the caller has left");

		scoped(agent_call) call = call_about(AGENT_PUSH, stream);
		field_put_u64(&call.request, AF_OFFSET, offset);
		field_put(&call.request, AF_DATA, piece);
		field_put_u64(&call.request, AF_CLOSE, !piece.len);
		if (ask(stream, &call, NEVER, err) < 0)
			return -1;
		if (!piece.len)
			return 0;
		stream_keep(stream->caller, rest);
		offset += piece.len;
	}
}

/* Makes the caller's writes fail. Its socket is drained too, since a blocked writer wakes only
 * once there is room. */
static void refuse_input(struct stream *caller)
{
	struct error ignored;
	shutdown(watch_fd(stream_watch(caller)), SHUT_RD);
	do
		stream_keep(caller, bytes_of("", 0));
	while (stream_fill(caller, NEVER, &ignored) > 0);
}

static void copy_both_ways(void *arg)
{
	owned(guest_stream) stream = arg;
	scoped(task) puller = { 0 };
	struct error err;
	if (task_start(&puller, pull, stream, &err) < 0)
		return;
	if (push(stream, &err) < 0) {
		/* A guest that has only stopped reading may still have an answer. */
		if (err.errnum != EPIPE)
			return;
		refuse_input(stream->caller);
	}
	task_await(&puller, NEVER);
}

void guest_stream_copy(struct guest_stream *stream)
{
	copy_both_ways(stream);
}

int guest_stream_copy_in_background(struct guest_stream *stream, struct error *err)
{
	if (fiber_spawn(copy_both_ways, stream, err) == 0)
		return 0;
	guest_stream_free(stream);
	return -1;
}

static int check_room(const struct guest_link *link, struct error *err)
{
	if (!link)
		return guest_not_running(err);
	if (link->stream_count >= STREAMS_MAX)
		return error_set(err, ERR_RATE_LIMITED,
				 "the sandbox has %d connections and file calls open", STREAMS_MAX);
	return 0;
}

struct guest_stream *guest_stream_open_with(struct guest_link *link, struct agent_call *open,
					    struct stream *peer, struct error *err)
{
	if (check_room(link, err) < 0) {
		stream_free(peer);
		return NULL;
	}
	owned(guest_stream) stream = xzalloc(sizeof(*stream));
	*stream = (struct guest_stream){ .link = guest_link_hold(link), .caller = peer };
	random_fill(&stream->entry.id, sizeof(stream->entry.id));
	guest_link_add_stream(link, &stream->entry);
	field_put_u64(&open->request, AF_STREAM, stream->entry.id);
	if (ask(stream, open, deadline_in(OPEN_TIMEOUT), err) < 0)
		return NULL;
	return take(stream);
}

struct stream *guest_stream_open(struct guest_link *link, uint16_t port, struct error *err)
{
	/* The pair has room for a whole piece, so that the guest can work on the next. */
	struct stream *ends[2];
	if (stream_pair(ends, AGENT_READ_MAX, err) < 0)
		return NULL;
	owned(stream) callers_end = ends[1];

	scoped(agent_call) open = { .type = AGENT_OPEN };
	field_put_u64(&open.request, AF_PORT, port);
	struct guest_stream *stream = guest_stream_open_with(link, &open, ends[0], err);
	if (!stream && open.refused && port != FILE_SERVICE_PORT)
		error_set(err, ERR_UPSTREAM, "nothing answers on the sandbox's port %u", port);
	if (!stream || guest_stream_copy_in_background(stream, err) < 0)
		return NULL;
	return take(callers_end);
}

#include "node/guest/stream.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <utlist.h>

#include "base/alloc.h"
#include "base/task.h"
#include "node/local/local_private.h"
#include "wire/fields.h"
#include "wire/frame.h"

#define CONDUITS_MAX 256
#define OPEN_TIMEOUT SECONDS(30)
#define CALLER_CHECKED_EVERY SECONDS(10)
#define RETRY_WAIT 100

/* With many at once, large pieces would fill the guest's memory and the link's queue. */
#define CROWD 8
#define PIECE_IN_A_CROWD KIB(32)

struct conduit {
	struct node *node;
	struct instance *instance;
	uint64_t id;
	struct stream *caller; /* our end of a socket pair */
	bool is_cut, guest_has_ended;
	struct conduit *prev, *next;
};

static void conduit_free(struct conduit *conduit);
DEFINE_OWNED(conduit, conduit_free);

static struct agent_call call_about(enum agent_message type, const struct conduit *conduit)
{
	struct agent_call call = { .type = type };
	field_put_u64(&call.request, AF_STREAM, conduit->id);
	return call;
}

/* The agent answers what is under way with a failure. */
static void cut(struct conduit *conduit)
{
	scoped(agent_call) call = call_about(AGENT_CLOSE, conduit);
	if (!conduit->is_cut)
		agent_tell(conduit->instance->agent, &call);
	conduit->is_cut = true;
	(conduit->guest_has_ended ? stream_abort : stream_break_off)(conduit->caller);
}

static void conduit_free(struct conduit *conduit)
{
	if (!conduit)
		return;
	cut(conduit);
	DL_DELETE(conduit->instance->conduits, conduit);
	conduit->instance->conduit_count--;
	instance_release(conduit->instance);
	stream_free(conduit->caller);
	free(conduit);
}

static bool caller_has_left(const struct conduit *conduit)
{
	struct pollfd end = { watch_fd(stream_watch(conduit->caller)) };
	return poll(&end, 1, 0) > 0;
}

static size_t piece_size(const struct conduit *conduit)
{
	return conduit->instance->conduit_count > CROWD ? PIECE_IN_A_CROWD : AGENT_READ_MAX;
}

/* Offsets make every request safe to repeat. What a caller has sent before it left is still owed
 * to a guest that has finished in good order. */
static int ask(struct conduit *conduit, struct agent_call *call, int64_t deadline,
	       struct error *err)
{
	const struct instance *instance = conduit->instance;
	while (!conduit->is_cut && !instance->ending && !instance->exited) {
		if (local_ask(conduit->node, instance->id, call,
			      lesser(deadline, deadline_in(CALLER_CHECKED_EVERY)), err) == 0)
			return 0;
		if (call->refused || now_ms() >= deadline ||
		    (!conduit->guest_has_ended && caller_has_left(conduit)) ||
		    !fiber_sleep(err->kind == ERR_TIMEOUT ? 0 : RETRY_WAIT))
			return -1;
	}
	return error_set(err, ERR_UNAVAILABLE, "the sandbox is not running");
}

struct delivery {
	struct conduit *conduit;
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
	if (stream_write(delivery->conduit->caller, data, NEVER, &(struct error){ 0 }) < 0)
		cut(delivery->conduit);
	buffer_clear(&delivery->reply);
}

/* The guest works on the next piece while the caller takes this one. */
static void pull(void *arg)
{
	struct conduit *conduit = arg;
	scoped(delivery) delivery = { conduit };
	struct error err;
	for (uint64_t offset = 0; !conduit->guest_has_ended;) {
		scoped(agent_call) call = call_about(AGENT_PULL, conduit);
		field_put_u64(&call.request, AF_OFFSET, offset);
		field_put_u64(&call.request, AF_LENGTH, piece_size(conduit));
		int result = ask(conduit, &call, NEVER, &err);
		if (!task_await(&delivery.task, NEVER) || result < 0 || conduit->is_cut)
			break;
		size_t length = field_get(buffer_bytes(&call.reply), AF_DATA).len;
		offset += length;
		conduit->guest_has_ended = !length;
		delivery.reply = call.reply;
		call.reply = (struct buffer){ 0 };
		if (length && task_start(&delivery.task, deliver, &delivery, &err) < 0)
			break;
	}
	if (conduit->guest_has_ended)
		stream_end_output(conduit->caller);
	else
		cut(conduit);
}

/* Waits for a first byte, and then takes what else has come. Empty at the end. */
static struct bytes gather(struct conduit *conduit)
{
	struct stream *caller = conduit->caller;
	struct pollfd end = { watch_fd(stream_watch(caller)), POLLIN };
	struct error counts_as_the_end;
	while (stream_peek(caller).len < piece_size(conduit) &&
	       (!stream_peek(caller).len || poll(&end, 1, 0) > 0) &&
	       stream_require_of(caller, stream_peek(caller).len ? piece_size(conduit) : 0, NEVER,
				 &counts_as_the_end) == 0)
		continue;
	return bytes_of(stream_peek(caller).at,
			lesser(stream_peek(caller).len, piece_size(conduit)));
}

static int push(struct conduit *conduit, struct error *err)
{
	for (uint64_t offset = 0;;) {
		struct bytes piece = gather(conduit), rest = stream_peek(conduit->caller);
		bytes_split(&rest, marker_free_length(piece), &piece);
		if (!piece.len && caller_has_left(conduit))
			return error_set(err, ERR_UNAVAILABLE, "the caller has left");
		scoped(agent_call) call = call_about(AGENT_PUSH, conduit);
		field_put_u64(&call.request, AF_OFFSET, offset);
		field_put(&call.request, AF_DATA, piece);
		field_put_u64(&call.request, AF_CLOSE, !piece.len);
		if (ask(conduit, &call, NEVER, err) < 0)
			return -1;
		if (!piece.len)
			return 0;
		stream_keep(conduit->caller, rest);
		offset += piece.len;
	}
}

/* The guest has stopped reading, but may have an answer. A writer wakes only once there is room. */
static void refuse_input(struct stream *caller)
{
	shutdown(watch_fd(stream_watch(caller)), SHUT_RD);
	do
		stream_keep(caller, bytes_of("", 0));
	while (stream_fill(caller, NEVER, &(struct error){ 0 }) > 0);
}

static void carry(void *arg)
{
	owned(conduit) conduit = arg;
	scoped(task) puller = { 0 };
	struct error err;
	if (task_start(&puller, pull, conduit, &err) < 0)
		return;
	if (push(conduit, &err) < 0) {
		if (err.errnum != EPIPE)
			return;
		refuse_input(conduit->caller);
	}
	task_await(&puller, NEVER);
}

static int open_in_guest(struct conduit *conduit, uint16_t port, struct error *err)
{
	scoped(agent_call) call = call_about(AGENT_OPEN, conduit);
	field_put_u64(&call.request, AF_PORT, port);
	if (ask(conduit, &call, deadline_in(OPEN_TIMEOUT), err) == 0)
		return 0;
	if (call.refused && err->errnum == ENOSYS)
		return error_set(err, ERR_PRECONDITION,
				 "the sandbox's agent is from before files and ports; stop the "
				 "sandbox and start it");
	if (call.refused && port != FILE_SERVICE_PORT)
		return error_set(err, ERR_UPSTREAM, "nothing answers on the sandbox's port %u",
				 port);
	return -1;
}

struct stream *local_connect(struct node *node, const char *sandbox, uint16_t port,
			     struct error *err)
{
	struct instance *instance = resident_instance(local_of(node), sandbox);
	struct stream *ends[2];
	if (!instance) {
		error_set(err, ERR_UNAVAILABLE, "the sandbox is not running");
		return NULL;
	}
	if (instance->conduit_count >= CONDUITS_MAX) {
		error_set(err, ERR_RATE_LIMITED,
			  "the sandbox has %d connections and file calls open", CONDUITS_MAX);
		return NULL;
	}
	/* Room for a whole piece, so that the guest can work on the next. */
	if (stream_pair(ends, AGENT_READ_MAX, err) < 0)
		return NULL;

	owned(conduit) conduit = xzalloc(sizeof(*conduit));
	*conduit = (struct conduit){ node, instance_hold(instance), .caller = ends[0] };
	random_fill(&conduit->id, sizeof(conduit->id));
	DL_APPEND(instance->conduits, conduit);
	instance->conduit_count++;
	owned(stream) stream = ends[1];
	if (open_in_guest(conduit, port, err) < 0 || fiber_spawn(carry, conduit, err) < 0)
		return NULL;
	conduit = NULL;
	return take(stream);
}

void conduits_announce(const struct instance *instance)
{
	scoped(agent_call) call = { .type = AGENT_KEEP_ONLY };
	for (const struct conduit *conduit = instance->conduits; conduit; conduit = conduit->next)
		if (!conduit->is_cut)
			field_put_u64(&call.request, AF_STREAM, conduit->id);
	agent_tell(instance->agent, &call);
}

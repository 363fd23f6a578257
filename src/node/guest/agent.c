#include "node/guest/agent.h"

#include <errno.h>
#include <utlist.h>

#include "base/alloc.h"
#include "base/id.h"
#include "wire/fields.h"
#include "wire/frame.h"

#define ERRNO_LIMIT 4096
#define BACKLOG_MAX MIB(4)
#define STALE_BYTES_MAX MIB(4) /* of an earlier connection, ahead of our echo */

struct waiter {
	uint32_t tag;
	struct agent_call *call;
	bool answered;
	struct waitq done;
	struct waiter *prev, *next;
};

struct agent {
	unsigned references;
	struct stream *stream;
	bool connected;
	uint64_t epoch;
	uint32_t last_tag;
	uint64_t unanswered; /* also those requests whose callers have given up */
	bool has_told_last;  /* so nothing shows that the agent has read all we sent */
	struct waiter *waiters;
	/* One fiber writes, so that a caller which gives up never leaves half a frame. */
	struct buffer backlog;
	struct waitq backlog_changed;
};

static void release(struct agent *agent)
{
	if (--agent->references)
		return;
	stream_free(agent->stream);
	buffer_clear(&agent->backlog);
	free(agent);
}

static void disconnect(struct agent *agent)
{
	agent->connected = false;
	stream_abort(agent->stream);
	waitq_wake(&agent->backlog_changed);
	for (struct waiter *waiter = agent->waiters; waiter; waiter = waiter->next)
		waitq_wake(&waiter->done);
}

static void deliver(struct agent *agent, const struct frame *frame)
{
	if (agent->unanswered)
		agent->unanswered--;
	struct waiter *waiter;
	DL_SEARCH_SCALAR(agent->waiters, waiter, tag, frame->tag);
	if (!waiter || waiter->answered)
		return;
	waiter->answered = true;
	waiter->call->refused = frame->type != AGENT_DONE;
	buffer_add(&waiter->call->reply, frame->fields);
	waitq_wake(&waiter->done);
}

/* Delivers the replies that have arrived whole. False if the agent has sent anything else. */
static bool deliver_buffered(struct agent *agent)
{
	struct bytes in = stream_peek(agent->stream);
	for (;;) {
		struct frame frame;
		enum frame_status status = frame_next(&in, agent->epoch, &frame);
		if (status != FRAME_WHOLE) {
			stream_keep(agent->stream, in);
			return status == FRAME_PARTIAL;
		}
		deliver(agent, &frame);
	}
}

static void read_replies(void *arg)
{
	struct agent *agent = arg;
	while (deliver_buffered(agent) && agent->connected) {
		size_t size = frame_size(stream_peek(agent->stream));
		struct error ignored;
		if (stream_require_of(agent->stream, size, NEVER, &ignored) < 0)
			break;
	}
	disconnect(agent);
	release(agent);
}

static void write_requests(void *arg)
{
	struct agent *agent = arg;
	while (agent->connected) {
		if (!agent->backlog.len) {
			waitq_wait(&agent->backlog_changed, NEVER);
			continue;
		}
		scoped(buffer) batch = agent->backlog;
		agent->backlog = (struct buffer){ 0 };
		waitq_wake(&agent->backlog_changed);
		struct error err;
		if (stream_write(agent->stream, buffer_bytes(&batch), NEVER, &err) < 0)
			disconnect(agent);
	}
	release(agent);
}

static int await_echo(struct stream *stream, uint64_t epoch, struct greeting *echo,
		      int64_t deadline, struct error *err)
{
	for (size_t skipped = 0;;) {
		struct bytes in = stream_peek(stream);
		bool found = greeting_find_echo(&in, epoch, echo);
		skipped += stream_peek(stream).len - in.len;
		stream_keep(stream, in);
		if (found)
			return 0;
		if (skipped > STALE_BYTES_MAX)
			return error_set(err, ERR_UNAVAILABLE, "it does not speak our protocol");
		if (stream_require(stream, deadline, err) < 0)
			return -1;
	}
}

static int greet(struct stream *stream, uint64_t epoch, int64_t deadline, struct error *err)
{
	scoped(buffer) hello = { 0 };
	greeting_put(&hello,
		     &(struct greeting){ epoch, AGENT_OLDEST_VERSION, AGENT_NEWEST_VERSION });
	if (stream_write(stream, buffer_bytes(&hello), deadline, err) < 0)
		return -1;
	struct greeting echo;
	if (await_echo(stream, epoch, &echo, deadline, err) < 0)
		return -1;
	if (echo.newest_version < AGENT_OLDEST_VERSION ||
	    echo.newest_version > AGENT_NEWEST_VERSION)
		return error_set(err, ERR_INTERNAL, "it has no protocol version in common with us");
	return 0;
}

static int start_fiber(struct agent *agent, void (*body)(void *), struct error *err)
{
	if (fiber_spawn(body, agent, err) < 0)
		return -1;
	agent->references++;
	return 0;
}

static int start(struct agent *agent, int64_t deadline, struct error *err)
{
	if (greet(agent->stream, agent->epoch, deadline, err) < 0)
		return -1;
	if (start_fiber(agent, read_replies, err) < 0)
		return -1;
	return start_fiber(agent, write_requests, err);
}

struct agent *agent_connect(struct stream *stream, int64_t deadline, struct error *err)
{
	struct agent *agent = xzalloc(sizeof(*agent));
	*agent = (struct agent){ .references = 1, .stream = stream, .connected = true };
	random_fill(&agent->epoch, sizeof(agent->epoch));
	if (start(agent, deadline, err) < 0) {
		error_wrap(err, "greet the guest's agent");
		agent_close(agent);
		return NULL;
	}
	return agent;
}

void agent_close(struct agent *agent)
{
	if (!agent)
		return;
	disconnect(agent);
	release(agent);
}

bool agent_connected(const struct agent *agent)
{
	return agent && agent->connected;
}

bool agent_is_idle(const struct agent *agent)
{
	return agent_connected(agent) && !agent->unanswered && !agent->has_told_last;
}

void agent_call_clear(struct agent_call *call)
{
	buffer_clear(&call->request);
	buffer_clear(&call->reply);
}

static void enqueue(struct agent *agent, uint32_t tag, const struct agent_call *call)
{
	agent->has_told_last = !tag;
	if (tag)
		agent->unanswered++;
	frame_put(&agent->backlog, agent->epoch,
		  &(struct frame){ tag, call->type, buffer_bytes(&call->request) });
	waitq_wake(&agent->backlog_changed);
}

void agent_tell(struct agent *agent, const struct agent_call *call)
{
	/* Callers that can wait stop at BACKLOG_MAX, which leaves room for those that cannot. */
	if (agent_connected(agent) && agent->backlog.len < 2 * BACKLOG_MAX)
		enqueue(agent, 0, call);
}

static void await_answer(struct agent *agent, struct waiter *waiter, int64_t deadline)
{
	while (agent->connected && agent->backlog.len >= BACKLOG_MAX)
		if (!waitq_wait(&agent->backlog_changed, deadline))
			return;
	if (!agent->connected)
		return;
	agent->last_tag = agent->last_tag % UINT32_MAX + 1;
	waiter->tag = agent->last_tag;
	enqueue(agent, waiter->tag, waiter->call);
	DL_APPEND(agent->waiters, waiter);
	waitq_wait(&waiter->done, deadline);
	DL_DELETE(agent->waiters, waiter);
}

static int read_refusal(struct agent_call *call, struct error *err)
{
	struct bytes fields = buffer_bytes(&call->reply);
	call->step = (enum agent_step)field_get_u64(fields, AF_STEP);
	int errnum = (int)(field_get_u64(fields, AF_ERRNO) % ERRNO_LIMIT);
	error_set(err, ERR_UNAVAILABLE, "in the guest: %s", strerror(errnum));
	err->errnum = errnum;
	return -1;
}

int agent_ask(struct agent *agent, struct agent_call *call, int64_t deadline, struct error *err)
{
	if (call->request.len > FRAME_FIELDS_MAX)
		return error_set(err, ERR_TOO_LARGE,
				 "the request is too large for the guest's agent");
	struct waiter waiter = { .call = call };
	agent->references++;
	await_answer(agent, &waiter, deadline);
	bool connected = agent->connected;
	release(agent);

	if (!waiter.answered && !connected)
		return error_set(err, ERR_UNAVAILABLE, "lost the connection to the guest's agent");
	if (!waiter.answered)
		return error_set(err, ERR_TIMEOUT, "the guest's agent did not answer in time");
	if (call->refused)
		return read_refusal(call, err);
	return 0;
}

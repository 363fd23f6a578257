#include "gateway/relay.h"

#include "base/clock.h"
#include "base/fiber.h"
#include "gateway/gateway.h"

#define IDLE_TIMEOUT HOURS(24)

struct direction {
	struct stream *from, *to;
	relay_filter *filter;
	void *state;
	int64_t *last_heard;
	bool done;
	struct waitq finished;
};

static int pass_on(struct direction *way, struct error *err)
{
	struct bytes in = stream_peek(way->from), data = in;
	scoped(buffer) filtered = { 0 };
	if (way->filter && way->filter(way->state, &in, &filtered, err) < 0)
		return -1;
	counters.bytes_forwarded += way->filter ? filtered.len : data.len;
	stream_keep(way->from, way->filter ? in : bytes_of("", 0));
	return stream_write(way->to, way->filter ? buffer_bytes(&filtered) : data,
			    deadline_in(IDLE_TIMEOUT), err);
}

static int copy(struct direction *way, struct error *err)
{
	for (int got = 1; got != 0;) {
		if (got > 0 && pass_on(way, err) < 0)
			return -1;
		int64_t deadline = *way->last_heard + IDLE_TIMEOUT;
		got = stream_fill(way->from, deadline, err);
		if (got > 0)
			*way->last_heard = now_ms();
		if (got < 0 &&
		    (err->kind != ERR_TIMEOUT || now_ms() >= *way->last_heard + IDLE_TIMEOUT))
			return -1;
	}
	return 0;
}

static void run_direction(void *arg)
{
	struct direction *way = arg;
	struct error err;
	if (copy(way, &err) == 0) {
		stream_end_output(way->to);
	} else {
		stream_reset(way->from);
		stream_reset(way->to);
	}
	way->done = true;
	waitq_wake(&way->finished);
}

void relay(struct stream *guest, struct stream *origin, relay_filter *filter, void *state)
{
	int64_t last_heard = now_ms();
	struct direction up = { guest, origin, .last_heard = &last_heard };
	struct direction down = { origin, guest, filter, state, &last_heard };
	struct error err;
	if (fiber_spawn(run_direction, &up, &err) < 0)
		return;
	run_direction(&down);
	while (!up.done)
		waitq_wait(&up.finished, NEVER);
}

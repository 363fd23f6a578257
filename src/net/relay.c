#include "net/relay.h"

#include "base/clock.h"
#include "base/fiber.h"

#define IDLE_TIMEOUT HOURS(24)

struct direction {
	struct stream *from, *to;
	struct relay_options options;
	int64_t *last_heard;
	bool done;
	struct waitq finished;
};

static int pass_on(struct direction *way, struct error *err)
{
	struct bytes in = stream_peek(way->from), data = in;
	scoped(buffer) filtered = { 0 };
	relay_filter *filter = way->options.filter;
	if (filter && filter(way->options.state, &in, &filtered, err) < 0)
		return -1;
	data = filter ? buffer_bytes(&filtered) : data;
	if (way->options.bytes_passed)
		*way->options.bytes_passed += data.len;
	stream_keep(way->from, filter ? in : bytes_of("", 0));
	return stream_write(way->to, data, deadline_in(IDLE_TIMEOUT), err);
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

void relay(struct stream *client, struct stream *server, struct relay_options options)
{
	int64_t last_heard = now_ms();
	struct direction up = {
		client, server, { .bytes_passed = options.bytes_passed }, &last_heard
	};
	struct direction down = { server, client, options, &last_heard };
	struct error err;
	if (fiber_spawn(run_direction, &up, &err) < 0)
		return;
	run_direction(&down);
	while (!up.done)
		waitq_wait_regardless(&up.finished);
}

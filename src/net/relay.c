#include "net/relay.h"

#include "base/clock.h"
#include "base/fiber.h"

#define IDLE_TIMEOUT HOURS(24)

struct direction {
	struct stream *from, *to;
	struct relay_options options;
	int64_t *last_heard; /* shared by both directions */
	bool done;
	struct waitq finished;
};

static int pass_buffered(struct direction *way, struct error *err)
{
	struct bytes data = stream_peek(way->from);
	scoped(buffer) filtered = { 0 };
	if (way->options.filter) {
		if (way->options.filter(way->options.state, &data, &filtered, err) < 0)
			return -1;
		stream_keep(way->from, data);
		data = buffer_bytes(&filtered);
	} else {
		stream_discard(way->from);
	}
	if (way->options.bytes_passed)
		*way->options.bytes_passed += data.len;
	return stream_write(way->to, data, deadline_in(IDLE_TIMEOUT), err);
}

/* One direction may be silent for as long as the other is not. */
static enum fill_result await_input(struct direction *way, struct error *err)
{
	for (;;) {
		enum fill_result result =
			stream_fill(way->from, *way->last_heard + IDLE_TIMEOUT, err);
		if (result != FILL_FAILED || err->kind != ERR_TIMEOUT)
			return result;
		if (now_ms() >= *way->last_heard + IDLE_TIMEOUT)
			return FILL_FAILED;
	}
}

static int copy(struct direction *way, struct error *err)
{
	for (;;) {
		if (pass_buffered(way, err) < 0)
			return -1;
		enum fill_result result = await_input(way, err);
		if (result == FILL_FAILED)
			return -1;
		if (result == FILL_ENDED)
			return 0;
		*way->last_heard = now_ms();
	}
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
	struct relay_options unfiltered = { .bytes_passed = options.bytes_passed };
	struct direction up = { client, server, unfiltered, &last_heard };
	struct direction down = { server, client, options, &last_heard };
	struct error err;
	if (fiber_spawn(run_direction, &up, &err) < 0)
		return;
	run_direction(&down);
	while (!up.done)
		waitq_wait_regardless(&up.finished);
}

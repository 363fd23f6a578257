#include "gateway/requests/proxy.h"

#include "base/alloc.h"
#include "gateway/report.h"
#include "gateway/requests/error_reply.h"
#include "gateway/requests/exchange.h"

#define IDLE_TIMEOUT MINUTES(5)
#define HEAD_TIMEOUT SECONDS(30)
#define STREAMS_MAX 512

static int read_request(const struct flow *flow, struct h1_channel *guest, struct envelope *request)
{
	struct error err;
	if (h1_channel_read_request(guest, request, deadline_in(HEAD_TIMEOUT), &err) == 0)
		return 0;
	if (err.kind == ERR_INVALID || err.kind == ERR_TOO_LARGE) {
		report_failure(&(struct report){ REPORT_HTTP, &flow->to }, &err);
		error_reply_send(&guest->channel, true, &err);
	}
	return -1;
}

void proxy_http1(const struct flow *flow)
{
	scoped(origin_pool) pool = { .flow = flow };
	scoped(h1_channel) guest = h1_channel_on(flow->guest);
	struct error err;
	while (stream_await(flow->guest, deadline_in(IDLE_TIMEOUT), &err) == 0) {
		scoped(envelope) request = { 0 };
		if (read_request(flow, &guest, &request) < 0)
			return;
		/* After a plain close, a body that was cut could pass for a whole one. */
		if (exchange_run(&pool, &guest.channel, &guest, &request) < 0)
			stream_reset(flow->guest);
		if (!h1_channel_reusable(&guest))
			return;
	}
}

struct h2_request {
	struct origin_pool *pool;
	struct channel *guest;
	struct envelope *request;
};

static size_t stream_count; /* on all of the guest's connections */

static void serve_stream(void *arg)
{
	auto_free struct h2_request *stream = arg;
	h2_channel_interrupt_on_reset(stream->guest);
	exchange_run(stream->pool, stream->guest, NULL, stream->request);
	h2_channel_close(stream->guest);
	stream_count--;
}

static bool accept_stream(void *pool, struct channel *guest, struct envelope *request)
{
	if (stream_count == STREAMS_MAX)
		return false;
	struct h2_request *stream = xzalloc(sizeof(*stream));
	*stream = (struct h2_request){ pool, guest, request };
	struct error err;
	if (fiber_spawn(serve_stream, stream, &err) < 0) {
		free(stream);
		return false;
	}
	stream_count++;
	return true;
}

void proxy_http2(const struct flow *flow)
{
	scoped(origin_pool) pool = { .flow = flow, .prefer_http2 = true };
	struct error err;
	struct h2 *guest = h2_serve(flow->guest, accept_stream, &pool, &err);
	if (guest)
		h2_await_end(guest);
	h2_free(guest);
}

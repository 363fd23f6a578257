/* HTTP/2 from a guest or from an origin: whatever is let through must be sound as HTTP/1.1. */
#include "fuzz.h"
#include "gateway/requests/validate.h"
#include "http/h1_channel.h"
#include "http/h2_private.h"

static void ensure_sound_as_http1(const struct envelope *envelope)
{
	struct error err;
	scoped(h1_channel) h1 = h1_channel_on(NULL);
	scoped(h1_head) head = { 0 };
	if (h1.channel.ops->write_head(&h1.channel, envelope, &err) < 0)
		return;
	struct bytes wire = buffer_bytes(&h1.out);
	int found = envelope->head.status ? h1_parse_response(&wire, false, &head, &err)
					  : h1_parse_request(&wire, &head, &err);
	if (found < 0 && err.kind == ERR_TOO_LARGE)
		return;
	ENSURE(found == 1 && !wire.len);

	/* A line break within a value would make one field more. */
	size_t ours = h1_count(&head, "Transfer-Encoding") +
		      (head.status ? h1_count(&head, "Connection") : 1 /* Host */);
	ENSURE(head.field_count == envelope->head.field_count + ours);
}

static void echo(void *arg)
{
	const struct flow flow = { .to = { .address = IPV4(198, 51, 100, 7), .port = 80 } };
	struct channel *channel = arg;
	struct envelope *request = container_of(channel, struct h2_stream, channel)->heads[0];
	struct error err;
	if (validate_request(&flow, request, &(struct destination){ 0 }, &(bool){ false }, &err) ==
	    0) {
		ensure_sound_as_http1(request);
		struct envelope reply = { .head.status = 200, .has_body = true };
		if (channel->ops->write_head(channel, &reply, &err) == 0)
			channel_pass_body(channel, channel, &err);
	}
	h2_channel_close(channel);
}

static bool accept_request(void *unused, struct channel *channel, struct envelope *request)
{
	return fiber_spawn(echo, channel, &(struct error){ 0 }) == 0;
}

static void ask(struct h2 *h2)
{
	struct error err;
	struct channel *channel = h2_channel_open(h2);
	struct envelope request = { { .method = "GET", .target = "/" }, "a.test" };
	bool goes_on = channel->ops->write_head(channel, &request, &err) == 0;
	while (goes_on) {
		scoped(envelope) reply = { 0 };
		if (channel->ops->read_reply(channel, &reply, NEVER, &err) < 0)
			break;
		strip_reply_fields(&reply);
		ensure_sound_as_http1(&reply);
		goes_on = reply.head.status < 200;
	}
	for (struct bytes data;
	     channel->ops->read_body(channel, &data, NEVER, &err) == 0 && data.len;)
		touch(data);
	h2_channel_close(channel);
}

void fuzz(struct bytes input)
{
	struct error err;
	bool is_server = next_byte(&input) % 2 == 0;
	scoped(peer) peer = { input };
	struct h2 *h2 = is_server ? h2_serve(peer_stream(&peer), accept_request, NULL, &err)
				  : h2_connect(peer_stream(&peer), false, &err);
	ENSURE(h2);
	if (!is_server)
		ask(h2);
	h2_await_end(h2);
	h2_free(h2);
}

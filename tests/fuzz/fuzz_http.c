/* HTTP/1: requests and replies as the gateway passes them on, and the parsers of single values. */
#include "base/alloc.h"
#include "fuzz.h"
#include "gateway/redaction/redact.h"
#include "gateway/requests/validate.h"
#include "gateway/sniff.h"
#include "http/h1_channel.h"
#include "http/message.h"
#include "http/range.h"
#include "http/sse.h"
#include "http/url.h"

#define SECRET "s3cret-t0ken"

/* Adds what was sent on, with each body in one piece, to `sent`. */
static bool pass_request(struct h1_channel *guest, struct buffer *sent)
{
	const struct flow flow = { .to = { .address = IPV4(198, 51, 100, 7), .port = 80 } };
	struct error err;
	struct destination to;
	bool is_websocket;
	scoped(envelope) request = { 0 };
	scoped(peer) server = { 0 };
	scoped(h1_channel) origin = h1_channel_on(peer_stream(&server));
	if (h1_channel_read_request(guest, &request, NEVER, &err) < 0 ||
	    validate_request(&flow, &request, &to, &is_websocket, &err) < 0 ||
	    origin.channel.ops->write_head(&origin.channel, &request, &err) < 0 ||
	    channel_pass_body(&guest->channel, &origin.channel, &err) < 0)
		return false;

	/* It is one whole request, and for the host that was judged. Host may be one field more. */
	struct bytes wire = buffer_bytes(&server.heard), data;
	scoped(h1_head) head = { 0 };
	int found = h1_parse_request(&wire, &head, &err);
	if (found < 0 && err.kind == ERR_TOO_LARGE)
		return false;
	ENSURE(found == 1);
	struct host_text host = destination_host(&to);
	const char *port = text_after(h1_get(&head, "Host"), host.text);
	ENSURE(text_equal(port, "") || text_equal(port, ":80"));
	buffer_add(sent, bytes_of(server.heard.at, server.heard.len - wire.len));
	do {
		ENSURE(h1_body_next(&head.body, &wire, &data, &err) == 0);
		buffer_add(sent, data);
	} while (data.len);
	ENSURE(h1_body_done(&head.body) && !wire.len);
	return guest->keep_alive;
}

static void pass_requests(struct bytes input, struct buffer *sent)
{
	scoped(peer) client = { input };
	scoped(h1_channel) guest = h1_channel_on(peer_stream(&client));
	while (pass_request(&guest, sent))
		continue;
}

static void fuzz_requests(struct bytes input)
{
	scoped(buffer) whole = { 0 }, sent_at_once = { 0 }, sent_in_pieces = { 0 };
	join_parts(input, &whole);
	sniff_protocol(buffer_bytes(&whole));
	pass_requests(input, &sent_in_pieces);
	if (bytes_find(buffer_bytes(&whole), bytes_of_text(PAUSE), &(size_t){ 0 }))
		return;
	pass_requests(buffer_bytes(&whole), &sent_at_once);
	ENSURE(bytes_equal(buffer_bytes(&sent_at_once), buffer_bytes(&sent_in_pieces)));
}

/* An HTTP/1.1 channel that keeps the body instead of sending it. */
struct collector {
	struct h1_channel h1;
	struct buffer body;
};

static int collect(struct channel *channel, struct bytes data, struct error *err)
{
	struct buffer *body = &container_of(channel, struct collector, h1.channel)->body;
	buffer_add(body, data);
	return body->len > MIB(1) ? error_set(err, ERR_TOO_LARGE, "that will do") : 0;
}

static void fuzz_reply(struct bytes input)
{
	struct error err;
	scoped(peer) server = { input }, client = { 0 };
	scoped(h1_channel) origin = h1_channel_on(peer_stream(&server)),
			   guest = h1_channel_on(peer_stream(&client));
	struct channel_ops collecting = *guest.channel.ops;
	collecting.write_body = collect;
	struct collector body = { h1_channel_on(guest.stream) };
	body.h1.channel.ops = &collecting;
	scoped(envelope) reply = { 0 };
	scoped(redactor) redactor = { 0 };
	mask_remember("a.test", SECRET);
	if (origin.channel.ops->read_reply(&origin.channel, &reply, NEVER, &err) < 0)
		return;
	strip_reply_fields(&reply);
	struct bytes data = bytes_of("", 0);
	if (redact_begin_body(&redactor, &reply, &err) < 0)
		return;
	if (redact_wants_preview(&redactor) &&
	    (origin.channel.ops->read_body(&origin.channel, &data, NEVER, &err) < 0 ||
	     redact_preview(&redactor, data, &err) < 0))
		return;
	if (redact_head(&redactor, &reply, &err) < 0 ||
	    guest.channel.ops->write_head(&guest.channel, &reply, &err) < 0)
		return;
	if (redact_pass_previewed(&redactor, &body.h1.channel, &err) == 0)
		while (origin.channel.ops->read_body(&origin.channel, &data, NEVER, &err) == 0 &&
		       redact_body(&redactor, data, &body.h1.channel, &err) == 0 && data.len)
			continue;
	ENSURE(!strstr(buffer_text(&guest.out), SECRET));
	ENSURE(!bytes_find(buffer_bytes(&body.body), bytes_of_text(SECRET), &(size_t){ 0 }));
	buffer_clear(&body.body);
}

static void fuzz_answer_to_us(struct bytes input)
{
	struct error err;
	scoped(peer) server = { input };
	scoped(h1_head) head = { 0 };
	scoped(buffer) body = { 0 };
	struct stream *stream = peer_stream(&server);
	if (http_ask(stream, &(struct http_request){ "GET", "/", "a.test" }, &head, NEVER, &err) <
		    0 ||
	    http_read_all(stream, &head.body, 100, &body, NEVER, &err) < 0)
		return;
	ENSURE(body.len <= 100);
	struct sse_event event;
	for (struct bytes rest = buffer_bytes(&body); sse_next(&rest, &event);)
		touch(event.id), touch(event.data);
}

static void fuzz_values(struct bytes input)
{
	struct error err;
	auto_free char *text = next_text(&input);
	struct byte_range range;
	if (byte_range_parse(text, 1000, &range) == RANGE_PART)
		ENSURE(range.length && range.offset < 1000 && range.length <= 1000 - range.offset);
	scoped(buffer) value = { 0 }, encoded = { 0 }, decoded = { 0 };
	query_get(text, "a", &value, &err);
	query_get_bool(text, "b", &(bool){ false }, &err);
	url_encode(text, &encoded);
	ENSURE(url_decode(buffer_bytes(&encoded), &decoded) &&
	       text_equal(buffer_text(&decoded), text));
}

void fuzz(struct bytes input)
{
	static void (*const ways[])(struct bytes) = { fuzz_requests, fuzz_reply, fuzz_answer_to_us,
						      fuzz_values };
	size_t way = next_byte(&input) % COUNT(ways);
	ways[way](input);
}

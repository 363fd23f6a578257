/* Moves an exchange's heads and bodies between the guest and the origin. */
#include "gateway/gateway.h"
#include "gateway/requests/exchange_private.h"
#include "gateway/requests/validate.h"
#include "http/websocket.h"
#include "net/relay.h"
#include "policy/exclusive.h"

#define PEER_CHECKED_EVERY SECONDS(15)
#define INTERIM_REPLIES_MAX 16
#define MESSAGE_ENDED_AFTER_MS 25
#define READ_AHEAD_MAX MIB(32)
#define READ_AHEAD_TIMEOUT MINUTES(5)

/* How long the head of a compressed reply waits for its body. A reply without a length may be a
 * stream, whose reader must not be kept waiting. */
#define FILE_PREVIEWED_FOR SECONDS(3)
#define STREAM_PREVIEWED_FOR_MS 250

int exchange_check_not_cut(const struct exchange *exchange, struct error *err)
{
	if (!exchange->is_cut)
		return 0;
	*err = exchange->why_cut;
	return -1;
}

/* Whether to repeat a failed read. One direction may be silent for as long as the other is not. */
static bool keep_waiting(struct exchange *exchange, const struct error *err)
{
	if (err->kind != ERR_TIMEOUT || now_ms() - exchange->last_progress >= CHANNEL_STALL_TIMEOUT)
		return false;
	return !exchange->guest->ops->peer_has_left(exchange->guest);
}

static int await_piece(struct exchange *exchange, struct channel *from, struct bytes *data,
		       struct error *err)
{
	while (from->ops->read_body(from, data, deadline_in(PEER_CHECKED_EVERY), err) < 0)
		if (!keep_waiting(exchange, err))
			return -1;
	return 0;
}

/* Reads the next piece of a body, and flushes `to` before it waits for one. */
static enum channel_result next_piece(struct exchange *exchange, struct channel *from,
				      struct channel *to, struct bytes *data, struct error *err)
{
	int result = from->ops->read_body(from, data, DONT_WAIT, err);
	if (result < 0 && err->kind == ERR_TIMEOUT) {
		if (to->ops->flush(to, err) < 0)
			return CHANNEL_WRITE_FAILED;
		result = await_piece(exchange, from, data, err);
	}
	exchange->last_progress = now_ms();
	if (exchange_check_not_cut(exchange, err) < 0 || result < 0)
		return CHANNEL_READ_FAILED;
	return CHANNEL_OK;
}

static struct envelope *trailers_of(struct channel *channel)
{
	struct envelope *trailers = channel->ops->trailers(channel);
	if (trailers)
		strip_trailer_fields(trailers);
	return trailers;
}

static size_t read_ahead_bytes; /* of all exchanges */

int exchange_read_ahead(struct exchange *exchange, size_t most, struct error *err)
{
	if (exchange->read_ahead.len > most)
		return error_set(err, ERR_FORBIDDEN,
				 "the gateway has to read this body first, and it is over %zu KiB",
				 most >> 10);
	if (read_ahead_bytes > READ_AHEAD_MAX)
		return error_set(err, ERR_CAPACITY, "too many bodies are being read at once");
	struct channel *guest = exchange->guest;
	struct bytes data;
	if (guest->ops->read_body(guest, &data, exchange->last_progress + READ_AHEAD_TIMEOUT, err) <
	    0)
		return error_as(err, ERR_INVALID);
	buffer_add(&exchange->read_ahead, data);
	read_ahead_bytes += data.len;
	exchange->is_all_read_ahead = !data.len;
	return 0;
}

void exchange_drop_read_ahead(struct exchange *exchange)
{
	read_ahead_bytes -= exchange->read_ahead.len;
	buffer_clear(&exchange->read_ahead);
}

static int pass_read_ahead(struct exchange *exchange, struct error *err)
{
	struct channel *origin = exchange->origin.channel;
	if (!exchange->read_ahead.len)
		return 0;
	counters.bytes_forwarded += exchange->read_ahead.len;
	int result = origin->ops->write_body(origin, buffer_bytes(&exchange->read_ahead), err);
	exchange_drop_read_ahead(exchange);
	return result;
}

/* An origin that stops reading may still have a reply; a guest that breaks off ends it all. */
static void upload(void *arg)
{
	struct exchange *exchange = arg;
	struct channel *guest = exchange->guest;
	struct channel *origin = exchange->origin.channel;
	struct error *err = &exchange->upload_error;
	if (pass_read_ahead(exchange, err) < 0)
		return;
	if (exchange->is_all_read_ahead) {
		origin->ops->write_end(origin, trailers_of(guest), err);
		return;
	}
	while (!exchange->upload.is_unwanted) {
		struct bytes data;
		enum channel_result result = next_piece(exchange, guest, origin, &data, err);
		if (result == CHANNEL_READ_FAILED && !exchange->upload.is_unwanted) {
			exchange->upload_broken = true;
			fiber_interrupt(exchange->main);
		}
		if (result != CHANNEL_OK)
			return;
		if (!data.len) {
			origin->ops->write_end(origin, trailers_of(guest), err);
			return;
		}
		counters.bytes_forwarded += data.len;
		if (origin->ops->write_body(origin, data, err) < 0)
			return;
	}
}

static int send_request(struct exchange *exchange, struct error *err)
{
	struct channel *origin = exchange->origin.channel;
	if (exchange_check_not_cut(exchange, err) < 0 ||
	    origin->ops->write_head(origin, exchange->request, err) < 0)
		return -1;
	if (!exchange->request->has_body)
		return origin->ops->write_end(origin, NULL, err);
	return task_start(&exchange->upload, upload, exchange, err);
}

static bool is_final(const struct envelope *reply)
{
	return reply->head.status >= 200 || reply->head.status == 101;
}

static int pass_head(struct exchange *exchange, struct envelope *reply, struct error *err)
{
	strip_reply_fields(reply);
	/* A client would send such a cookie back, and be refused for it. */
	if (credential_rules_are_exclusive(&settings.policy->credentials, exchange->to.name))
		envelope_remove(reply, "Set-Cookie");
	if (reply->head.status == 101 && add_upgrade_fields(reply, err) < 0)
		return -1;
	if (exchange_check_not_cut(exchange, err) < 0)
		return -1;
	if (exchange->is_redacted && redact_head(&exchange->redactor, reply, err) < 0)
		return -1;
	exchange->replied = is_final(reply);
	struct channel *guest = exchange->guest;
	if (guest->ops->write_head(guest, reply, err) < 0)
		return -1;
	if (reply->head.status < 200)
		return guest->ops->flush(guest, err);
	return 0;
}

static int await_head(struct exchange *exchange, struct envelope *reply, struct error *err)
{
	struct channel *origin = exchange->origin.channel;
	envelope_clear(reply);
	while (origin->ops->read_reply(origin, reply, deadline_in(PEER_CHECKED_EVERY), err) < 0)
		if (!keep_waiting(exchange, err))
			return -1;
	return 0;
}

int exchange_round_trip(struct exchange *exchange, struct envelope *reply, struct error *err)
{
	if (send_request(exchange, err) < 0)
		return -1;
	for (int interim = 0; interim < INTERIM_REPLIES_MAX; interim++) {
		if (await_head(exchange, reply, err) < 0)
			return -1;
		if (is_final(reply))
			return 0;
		if (pass_head(exchange, reply, err) < 0)
			return -1;
	}
	return error_set(err, ERR_INVALID, "too many interim replies");
}

static int preview_body(struct exchange *exchange, const struct envelope *reply, struct error *err)
{
	struct channel *origin = exchange->origin.channel;
	bool has_length = h1_get(&reply->head, "Content-Length");
	int64_t deadline = deadline_in(has_length ? FILE_PREVIEWED_FOR : STREAM_PREVIEWED_FOR_MS);
	if (redact_begin_body(&exchange->redactor, reply, err) < 0)
		return -1;
	while (redact_wants_preview(&exchange->redactor) && !exchange->body_has_ended) {
		struct bytes data;
		if (origin->ops->read_body(origin, &data, deadline, err) < 0)
			return err->kind == ERR_TIMEOUT ? 0 : -1;
		exchange->body_has_ended = !data.len;
		counters.bytes_forwarded += data.len;
		if (redact_preview(&exchange->redactor, data, err) < 0)
			return -1;
		if (now_ms() >= deadline)
			break;
	}
	return 0;
}

static int pass_piece(struct exchange *exchange, struct bytes data, struct error *err)
{
	struct channel *guest = exchange->guest;
	counters.bytes_forwarded += data.len;
	if (exchange->is_redacted)
		return redact_body(&exchange->redactor, data, guest, err);
	if (!data.len)
		return 0;
	return guest->ops->write_body(guest, data, err);
}

/* If the redactor holds the end of a message back, a short pause of the origin releases it. */
static int next_piece_of_reply(struct exchange *exchange, struct bytes *data, struct error *err)
{
	struct channel *guest = exchange->guest;
	struct channel *origin = exchange->origin.channel;
	if (redact_holds_message_end(&exchange->redactor)) {
		int64_t deadline = deadline_in(MESSAGE_ENDED_AFTER_MS);
		if (origin->ops->read_body(origin, data, deadline, err) == 0) {
			exchange->last_progress = now_ms();
			return exchange_check_not_cut(exchange, err);
		}
		if (err->kind != ERR_TIMEOUT)
			return -1;
		if (redact_release_message_end(&exchange->redactor, guest, err) < 0)
			return -1;
	}
	if (next_piece(exchange, origin, guest, data, err) != CHANNEL_OK)
		return -1;
	return 0;
}

static int pass_body(struct exchange *exchange, struct error *err)
{
	struct channel *guest = exchange->guest;
	if (redact_pass_previewed(&exchange->redactor, guest, err) < 0)
		return -1;
	struct bytes data = bytes_of("", 0);
	do {
		if (redact_range_is_done(&exchange->redactor))
			return guest->ops->write_end(guest, NULL, err);
		if (!exchange->body_has_ended && next_piece_of_reply(exchange, &data, err) < 0)
			return -1;
		if (pass_piece(exchange, data, err) < 0)
			return -1;
	} while (data.len);

	struct envelope *trailers = trailers_of(exchange->origin.channel);
	if (trailers && exchange->is_redacted)
		redact_fields(&exchange->redactor, trailers);
	return guest->ops->write_end(guest, trailers, err);
}

int exchange_pass_reply(struct exchange *exchange, struct envelope *head,
			const struct envelope *being_read, struct error *err)
{
	if (exchange->is_redacted && preview_body(exchange, being_read, err) < 0)
		return -1;
	if (pass_head(exchange, head, err) < 0)
		return -1;
	return pass_body(exchange, err);
}

static bool accepts_websocket(const struct exchange *exchange, const struct envelope *reply)
{
	if (!exchange->is_websocket || !exchange->h1 || !exchange->origin.h1)
		return false;
	const char *key = h1_get(&exchange->request->head, "Sec-WebSocket-Key");
	return websocket_is_accepted(key, &reply->head);
}

int exchange_pass_websocket(struct exchange *exchange, struct envelope *reply, struct error *err)
{
	if (!accepts_websocket(exchange, reply))
		return error_set(
			err, ERR_PRECONDITION,
			"the origin switched protocols, and not to a WebSocket that was asked for");
	exchange->h1->keep_alive = false;
	exchange->origin.h1->keep_alive = false;
	if (pass_head(exchange, reply, err) < 0)
		return -1;
	struct relay_options options = {
		.filter = exchange->is_redacted ? redact_websocket : NULL,
		.state = &exchange->redactor,
		.bytes_passed = &counters.bytes_forwarded,
	};
	relay(exchange->h1->stream, exchange->origin.uplink->stream, options);
	return 0;
}

#include "gateway/exchange.h"

#include "base/alloc.h"
#include "base/task.h"
#include "base/text.h"
#include "gateway/daemon_link.h"
#include "gateway/gateway.h"
#include "gateway/inject.h"
#include "gateway/redact.h"
#include "gateway/validate.h"
#include "http/websocket.h"
#include "net/relay.h"

#define PEER_CHECKED_EVERY SECONDS(15)
/* How long the head of a compressed reply waits for the body. Without a length it may be a stream.
 */
#define STREAM_PREVIEWED_FOR 250
#define FILE_PREVIEWED_FOR SECONDS(3)
#define MESSAGE_ENDED_AFTER 25
#define INTERIM_REPLIES_MAX 16

struct exchange {
	struct origins *origins;
	struct channel *guest;
	struct h1_channel *h1;
	struct envelope *request;
	struct destination to;
	struct verdict verdict;
	struct lease origin;
	struct redactor redactor;
	struct uses uses;
	bool is_redacted, is_websocket, replied, body_has_ended, is_cut;
	struct error why_cut;
	int64_t last_progress;

	struct fiber *main;
	struct task upload;
	bool upload_broken;
	struct error upload_error;
};

static struct report report_of(struct exchange *exchange)
{
	const struct h1_head *head = &exchange->request->head;
	return (struct report){ REPORT_HTTP, &exchange->to, head->method, head->target,
				&exchange->verdict };
}

static int record_failure(struct exchange *exchange, const struct error *why)
{
	struct report report = report_of(exchange);
	report_failure(&report, why);
	return -1;
}

/* Over HTTP/2 only its own stream ends. */
static void cut(struct uses *uses, const struct error *why)
{
	struct exchange *exchange = container_of(uses, struct exchange, uses);
	exchange->is_cut = true;
	exchange->why_cut = *why;
	record_failure(exchange, why);
	if (exchange->origin.h1) {
		exchange->origin.uplink->cut = true;
		stream_reset(exchange->origin.uplink->stream);
	}
	if (exchange->h1 && exchange->replied)
		stream_reset(exchange->h1->stream);
	task_cancel(&exchange->upload);
	fiber_interrupt(exchange->main);
}

static int check_not_cut(const struct exchange *exchange, struct error *err)
{
	if (exchange->is_cut)
		*err = exchange->why_cut;
	return exchange->is_cut ? -1 : 0;
}

static int status_for(const struct error *why)
{
	static const int statuses[ERR_KIND_COUNT] = {
		[ERR_INVALID] = 400,   [ERR_FORBIDDEN] = 403, [ERR_RATE_LIMITED] = 429,
		[ERR_TOO_LARGE] = 431, [ERR_CAPACITY] = 503,  [ERR_TIMEOUT] = 504,
	};
	return statuses[why->kind] ? statuses[why->kind] : 502;
}

static void refuse(struct channel *guest, bool with_body, const struct error *why)
{
	auto_free char *text = xformat("airlock: %s\n", why->text),
		       *length = xformat("%zu", strlen(text));
	auto_free char *seconds = xformat("%u", greater(why->retry_after_s, 1U));
	scoped(envelope) reply = { .head.status = status_for(why), .has_body = with_body };
	struct error err;
	envelope_add(&reply, "Content-Type", "text/plain", &err);
	envelope_add(&reply, "Content-Length", length, &err);
	envelope_add(&reply, "X-Airlock-Error", why->text, &err);
	if (why->kind == ERR_RATE_LIMITED || why->kind == ERR_CAPACITY)
		envelope_add(&reply, "Retry-After", seconds, &err);
	if (guest->ops->write_head(guest, &reply, &err) == 0 &&
	    (!with_body || guest->ops->write_body(guest, bytes_of_text(text), &err) == 0))
		guest->ops->write_end(guest, NULL, &err);
}

void exchange_refuse_unread(const struct flow *flow, struct channel *guest, const struct error *why)
{
	report_failure(&(struct report){ REPORT_HTTP, &flow->to }, why);
	refuse(guest, true, why);
}

/* After a read has timed out. Either direction may be silent for as long as the other is not. */
static bool keep_waiting(struct exchange *exchange, const struct error *err)
{
	return err->kind == ERR_TIMEOUT &&
	       now_ms() - exchange->last_progress < CHANNEL_STALL_TIMEOUT &&
	       !exchange->guest->ops->peer_has_left(exchange->guest);
}

/* What has been written goes out just before we would wait for more. */
static int next_piece(struct exchange *exchange, struct channel *from, struct channel *to,
		      struct bytes *data, struct error *err)
{
	int result = from->ops->read_body(from, data, DONT_WAIT, err);
	if (result < 0 && err->kind == ERR_TIMEOUT) {
		if (to->ops->flush(to, err) < 0)
			return CHANNEL_WRITE_FAILED;
		do
			result = from->ops->read_body(from, data, deadline_in(PEER_CHECKED_EVERY),
						      err);
		while (result < 0 && keep_waiting(exchange, err));
	}
	exchange->last_progress = now_ms();
	if (check_not_cut(exchange, err) < 0 || result < 0)
		return CHANNEL_READ_FAILED;
	return 0;
}

static struct envelope *trailers_of(struct channel *channel)
{
	struct envelope *trailers = channel->ops->trailers(channel);
	if (trailers)
		strip_trailer_fields(trailers);
	return trailers;
}

/* An origin that stops reading may still have a reply; a guest that breaks off ends it all. */
static void upload(void *arg)
{
	struct exchange *exchange = arg;
	struct channel *guest = exchange->guest, *origin = exchange->origin.channel;
	struct error *err = &exchange->upload_error;
	for (struct bytes data; !exchange->upload.is_unwanted;) {
		int result = next_piece(exchange, guest, origin, &data, err);
		exchange->upload_broken =
			result == CHANNEL_READ_FAILED && !exchange->upload.is_unwanted;
		counters.bytes_forwarded += result == 0 ? data.len : 0;
		if (result == 0 && !data.len)
			origin->ops->write_end(origin, trailers_of(guest), err);
		if (result < 0 || !data.len || origin->ops->write_body(origin, data, err) < 0)
			break;
	}
	if (exchange->upload_broken)
		fiber_interrupt(exchange->main);
}

static int send_request(struct exchange *exchange, struct error *err)
{
	struct channel *origin = exchange->origin.channel;
	if (check_not_cut(exchange, err) < 0 ||
	    origin->ops->write_head(origin, exchange->request, err) < 0)
		return -1;
	if (!exchange->request->has_body)
		return origin->ops->write_end(origin, NULL, err);
	return task_start(&exchange->upload, upload, exchange, err);
}

static int pass_head(struct exchange *exchange, struct envelope *reply, struct error *err)
{
	strip_reply_fields(reply);
	if (reply->head.status == 101 && (envelope_add(reply, "Connection", "Upgrade", err) < 0 ||
					  envelope_add(reply, "Upgrade", "websocket", err) < 0))
		return -1;
	if (check_not_cut(exchange, err) < 0)
		return -1;
	if (exchange->is_redacted && redact_head(&exchange->redactor, reply, err) < 0)
		return -1;
	exchange->replied = reply->head.status >= 200 || reply->head.status == 101;
	struct channel *guest = exchange->guest;
	if (guest->ops->write_head(guest, reply, err) < 0)
		return -1;
	if (reply->head.status < 200)
		return guest->ops->flush(guest, err);
	return 0;
}

static int await_reply(struct exchange *exchange, struct envelope *reply, struct error *err)
{
	struct channel *origin = exchange->origin.channel;
	for (int interim = 0; interim < INTERIM_REPLIES_MAX; interim++) {
		envelope_clear(reply);
		while (origin->ops->read_reply(origin, reply, deadline_in(PEER_CHECKED_EVERY),
					       err) < 0)
			if (!keep_waiting(exchange, err))
				return -1;
		if (reply->head.status >= 200 || reply->head.status == 101)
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
	int64_t deadline = deadline_in(has_length ? FILE_PREVIEWED_FOR : STREAM_PREVIEWED_FOR);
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
	if (data.len)
		return guest->ops->write_body(guest, data, err);
	return 0;
}

static int next_piece_of_reply(struct exchange *exchange, struct bytes *data, struct error *err)
{
	struct channel *guest = exchange->guest, *origin = exchange->origin.channel;
	if (!redact_holds_message_end(&exchange->redactor))
		return next_piece(exchange, origin, guest, data, err);
	if (origin->ops->read_body(origin, data, deadline_in(MESSAGE_ENDED_AFTER), err) == 0) {
		exchange->last_progress = now_ms();
		return check_not_cut(exchange, err);
	}
	if (err->kind != ERR_TIMEOUT ||
	    redact_release_message_end(&exchange->redactor, guest, err) < 0)
		return -1;
	return next_piece(exchange, origin, guest, data, err);
}

static int pass_body(struct exchange *exchange, struct error *err)
{
	struct channel *guest = exchange->guest, *origin = exchange->origin.channel;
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

	struct envelope *trailers = trailers_of(origin);
	if (trailers && exchange->is_redacted)
		redact_fields(&exchange->redactor, trailers);
	return guest->ops->write_end(guest, trailers, err);
}

/* The guest gets `head`, which is that of the reply being read unless a range is cut from it. */
static int pass_reply(struct exchange *exchange, struct envelope *head,
		      const struct envelope *being_read, struct error *err)
{
	int result = exchange->is_redacted ? preview_body(exchange, being_read, err) : 0;
	if (result == 0)
		result = pass_head(exchange, head, err);
	if (result == 0)
		result = pass_body(exchange, err);
	if (result < 0 && err->kind == ERR_PRECONDITION)
		record_failure(exchange, err);
	return result;
}

static int pass_websocket(struct exchange *exchange, struct envelope *reply, struct error *err)
{
	if (!exchange->is_websocket || !exchange->h1 || !exchange->origin.h1 ||
	    !websocket_is_accepted(h1_get(&exchange->request->head, "Sec-WebSocket-Key"),
				   &reply->head))
		return error_set(
			err, ERR_PRECONDITION,
			"the origin switched protocols, and not to a WebSocket that was asked for");
	exchange->h1->keep_alive = exchange->origin.h1->keep_alive = false;
	if (pass_head(exchange, reply, err) < 0)
		return -1;
	relay(exchange->h1->stream, exchange->origin.uplink->stream,
	      (struct relay_options){ exchange->is_redacted ? redact_websocket : NULL,
				      &exchange->redactor, &counters.bytes_forwarded });
	return 0;
}

static bool can_be_repeated(const struct envelope *request)
{
	return !request->has_body &&
	       text_among(request->head.method, STRINGS("GET", "HEAD", "OPTIONS"));
}

/* Secrets are fetched only once the origin has proved to be who they are for. */
static int prepare(struct exchange *exchange, struct error *err)
{
	struct envelope *request = exchange->request;
	const char *name = exchange->to.name;
	if (lease_take(exchange->origins, &exchange->to, can_be_repeated(request),
		       &exchange->verdict, &exchange->origin, err) < 0)
		return -1;

	bool has_rule = credential_rules_name_host(&settings.policy->credentials, name);
	if (has_rule && exchange->origins->flow->is_intercepted &&
	    inject_secrets(&exchange->to, request, &exchange->uses, err) < 0)
		return -1;
	exchange->is_redacted = credential_rules_guard_host(&settings.policy->credentials, name) ||
				mask_knows_host(name);
	if (exchange->is_redacted)
		return redact_prepare_request(request, err);
	return 0;
}

/* An origin may close an idle connection just as we use it. */
static int ask_origin(struct exchange *exchange, struct envelope *reply, struct error *err)
{
	if (send_request(exchange, err) == 0 && await_reply(exchange, reply, err) == 0)
		return 0;
	if (err->kind == ERR_UNAVAILABLE && exchange->origin.is_reused &&
	    can_be_repeated(exchange->request) && !exchange->origin.uplink->cut &&
	    !fiber_interrupted()) {
		lease_clear(&exchange->origin);
		if (lease_take(exchange->origins, &exchange->to, false, &exchange->verdict,
			       &exchange->origin, err) < 0)
			return -1;
		if (send_request(exchange, err) == 0 && await_reply(exchange, reply, err) == 0)
			return 0;
	}
	if (err->kind == ERR_BUSY && !exchange->h1) {
		h2_channel_refuse(exchange->guest); /* so the guest may try again */
		exchange->replied = true;
	}
	if (exchange->origin.uplink->cut)
		return error_set(err, ERR_FORBIDDEN, "%s is no longer allowed",
				 destination_host(&exchange->to).text);
	error_wrap(err, "no reply from %s", destination_host(&exchange->to).text);
	if (err->kind == ERR_TIMEOUT)
		return -1;
	return error_as(err, ERR_UNAVAILABLE);
}

static int fetch(struct exchange *exchange, struct envelope *reply, struct error *err)
{
	if (prepare(exchange, err) < 0)
		return record_failure(exchange, err);
	struct report report = report_of(exchange);
	report_allowed(&report);
	return ask_origin(exchange, reply, err);
}

/* Asks again, without the range. If it is not the same body, the guest gets that reply instead, as
 * it could from any server. */
static int pass_compressed_range(struct exchange *exchange, struct envelope *part,
				 struct error *err)
{
	scoped(envelope) whole = { 0 };
	envelope_remove(exchange->request, "Range");
	envelope_remove(exchange->request, "If-Range");
	uses_clear(&exchange->uses);
	lease_clear(&exchange->origin);
	if (check_not_cut(exchange, err) < 0 || fetch(exchange, &whole, err) < 0)
		return -1;
	if (whole.head.status == 101)
		return error_set(err, ERR_PRECONDITION, "the origin switched protocols");
	bool is_sliced = redact_select_range(&exchange->redactor, part, &whole);
	return pass_reply(exchange, is_sliced ? part : &whole, &whole, err);
}

static int carry_out(struct exchange *exchange, struct error *err)
{
	struct envelope *request = exchange->request;
	if (validate_request(exchange->origins->flow, request, &exchange->to,
			     &exchange->is_websocket, err) < 0)
		return record_failure(exchange, err);

	const struct h1_head without_secrets = request->head;
	scoped(envelope) reply = { 0 };
	if (fetch(exchange, &reply, err) < 0)
		return -1;
	if (reply.head.status == 101)
		return pass_websocket(exchange, &reply, err);
	if (exchange->is_redacted && redact_needs_whole_body(&reply) && can_be_repeated(request)) {
		request->head = without_secrets;
		return pass_compressed_range(exchange, &reply, err);
	}
	return pass_reply(exchange, &reply, &reply, err);
}

int exchange_run(struct origins *origins, struct channel *guest, struct h1_channel *h1,
		 struct envelope *request)
{
	struct exchange exchange = {
		.origins = origins,
		.guest = guest,
		.h1 = h1,
		.request = request,
		.uses.cut = cut,
		.last_progress = now_ms(),
		.main = fiber_self(),
	};
	struct error err;
	reports_await_room();
	int result = carry_out(&exchange, &err);
	uses_clear(&exchange.uses);
	task_clear(&exchange.upload);
	fiber_clear_interrupt();
	lease_clear(&exchange.origin);
	redactor_clear(&exchange.redactor);
	if (result == 0 || exchange.replied)
		return result;

	const struct error *why = exchange.upload_broken ? &exchange.upload_error : &err;
	if (exchange.is_cut)
		why = &exchange.why_cut;
	if (h1 && (why->kind == ERR_INVALID || !h1_body_done(&h1->in)))
		h1->keep_alive = false;
	refuse(guest, !text_equal(request->head.method, "HEAD"), why);
	return 0;
}

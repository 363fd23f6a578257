#include "gateway/requests/exchange.h"

#include "base/text.h"
#include "gateway/credentials/inject.h"
#include "gateway/daemon_link.h"
#include "gateway/gateway.h"
#include "gateway/recording/player.h"
#include "gateway/report.h"
#include "gateway/requests/error_reply.h"
#include "gateway/requests/exchange_private.h"
#include "gateway/requests/validate.h"

#define SIGNED_BODY_MAX MIB(16)

static struct report report_of(struct exchange *exchange)
{
	return (struct report){
		.kind = REPORT_HTTP,
		.to = &exchange->to,
		.method = exchange->request->head.method,
		.path = exchange->request->head.target,
		.verdict = &exchange->verdict,
	};
}

static int record_failure(struct exchange *exchange, const struct error *why)
{
	struct report report = report_of(exchange);
	report_failure(&report, why);
	return -1;
}

void exchange_cut(struct exchange *exchange, const struct error *why)
{
	credential_watch_clear(&exchange->credentials);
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

static void cut_for_credential(struct credential_watch *credentials, const struct error *why)
{
	exchange_cut(container_of(credentials, struct exchange, credentials), why);
}

static bool can_be_repeated(const struct envelope *request)
{
	return !request->has_body &&
	       text_among(request->head.method, STRINGS("GET", "HEAD", "OPTIONS"));
}

static int connect_origin(struct exchange *exchange, bool may_repeat, struct error *err)
{
	if (origin_pool_acquire(exchange->pool, &exchange->to, may_repeat, &exchange->verdict,
				&exchange->origin, err) < 0)
		return -1;
	return exchange_admit_at_origin(exchange, err);
}

static void release_origin(struct exchange *exchange)
{
	exchange_end_admission(exchange);
	pooled_connection_release(&exchange->origin);
}

static int hash_body(struct exchange *exchange, struct digest *hash, struct error *err)
{
	while (exchange->request->has_body && !exchange->is_all_read_ahead)
		if (exchange_read_ahead(exchange, SIGNED_BODY_MAX, err) < 0)
			return -1;
	*hash = digest_of(buffer_bytes(&exchange->read_ahead));
	return 0;
}

static int add_secrets(struct exchange *exchange, struct error *err)
{
	struct injected_request request = { &exchange->to, &exchange->facts, NULL,
					    exchange->request };
	struct digest hash;
	if (inject_needs_body(&request)) {
		if (hash_body(exchange, &hash, err) < 0)
			return -1;
		request.body_hash = hash.hex;
	}
	return inject_secrets(&request, &exchange->credentials, err);
}

/* Secrets are fetched only once the origin has proved to be the host that they are for. */
static int prepare(struct exchange *exchange, struct error *err)
{
	struct envelope *request = exchange->request;
	const char *name = exchange->to.name;
	if (connect_origin(exchange, can_be_repeated(request), err) < 0)
		return -1;

	bool gets_secrets = exchange->pool->flow->is_intercepted &&
			    credential_rules_name_host(&settings.policy->credentials, name);
	if (gets_secrets && add_secrets(exchange, err) < 0)
		return -1;
	exchange->is_redacted = credential_rules_guard_host(&settings.policy->credentials, name) ||
				mask_knows_host(name);
	if (!exchange->is_redacted)
		return 0;
	return redact_prepare_request(request, err);
}

/* An origin may close an idle connection just as we use it. */
static bool should_retry(const struct exchange *exchange, const struct error *err)
{
	const struct pooled_connection *origin = &exchange->origin;
	if (err->kind != ERR_UNAVAILABLE || !origin->is_reused || origin->uplink->cut)
		return false;
	return can_be_repeated(exchange->request) && !fiber_interrupted();
}

static int explain_no_reply(struct exchange *exchange, struct error *err)
{
	struct host_text host = destination_host(&exchange->to);
	if (exchange->origin.uplink->cut)
		return error_set(err, ERR_FORBIDDEN, "%s is no longer allowed", host.text);
	error_wrap(err, "no reply from %s", host.text);
	if (err->kind == ERR_TIMEOUT)
		return -1;
	return error_as(err, ERR_UNAVAILABLE);
}

static int ask_origin(struct exchange *exchange, struct envelope *reply, struct error *err)
{
	if (exchange_round_trip(exchange, reply, err) == 0)
		return 0;
	if (should_retry(exchange, err)) {
		release_origin(exchange);
		if (connect_origin(exchange, false, err) < 0)
			return -1;
		if (exchange_round_trip(exchange, reply, err) == 0)
			return 0;
	}
	/* A refused stream is passed on as such, so that the guest may try again. */
	if (err->kind == ERR_BUSY && !exchange->h1) {
		h2_channel_refuse(exchange->bare_guest);
		exchange->replied = true;
	}
	return explain_no_reply(exchange, err);
}

static int fetch(struct exchange *exchange, struct envelope *reply, struct error *err)
{
	if (prepare(exchange, err) < 0)
		return record_failure(exchange, err);
	struct report report = report_of(exchange);
	report_allowed(&report);
	return ask_origin(exchange, reply, err);
}

/* A reply that the redactor withholds goes into the audit log. */
static int deliver(struct exchange *exchange, struct envelope *head,
		   const struct envelope *being_read, struct error *err)
{
	if (exchange_pass_reply(exchange, head, being_read, err) == 0)
		return 0;
	if (err->kind == ERR_PRECONDITION)
		record_failure(exchange, err);
	return -1;
}

/* Asks again without the range, and cuts the range from the whole body. If the body has changed
 * meanwhile, the guest gets all of the new reply, as it could from any server. */
static int deliver_compressed_range(struct exchange *exchange, struct envelope *part,
				    struct error *err)
{
	scoped(envelope) whole = { 0 };
	envelope_remove(exchange->request, "Range");
	envelope_remove(exchange->request, "If-Range");
	credential_watch_clear(&exchange->credentials);
	release_origin(exchange);
	if (exchange_check_not_cut(exchange, err) < 0 || fetch(exchange, &whole, err) < 0)
		return -1;
	if (whole.head.status == 101)
		return error_set(err, ERR_PRECONDITION, "the origin switched protocols");
	bool has_range = redact_select_range(&exchange->redactor, part, &whole);
	return deliver(exchange, has_range ? part : &whole, &whole, err);
}

static enum played play(struct exchange *exchange, struct error *err)
{
	enum played played = player_answer(exchange->guest, &exchange->to, exchange->request, err);
	if (played == NOT_PLAYED)
		return played;
	text_copy(exchange->verdict.rule, "replay");
	if (played == PLAYED_FAILED)
		return record_failure(exchange, err);
	exchange->replied = true;
	struct report report = report_of(exchange);
	report_allowed(&report);
	return played;
}

static int carry_out(struct exchange *exchange, struct error *err)
{
	const struct flow *flow = exchange->pool->flow;
	struct envelope *request = exchange->request;
	if (validate_request(flow, request, &exchange->to, &exchange->is_websocket, err) < 0)
		return record_failure(exchange, err);
	enum played played = player_is_on() ? play(exchange, err) : NOT_PLAYED;
	if (played != NOT_PLAYED)
		return played == PLAYED_WHOLE ? 0 : -1;
	if (exchange->is_websocket)
		recorder_note_unrecorded("a WebSocket", &exchange->to);
	else
		exchange->guest = recorded_channel_begin(&exchange->recorded, exchange->guest,
							 &exchange->to, request);
	exchange->as_sent = request->head;
	if (exchange_admit(exchange, err) < 0)
		return record_failure(exchange, err);

	scoped(envelope) reply = { 0 };
	if (fetch(exchange, &reply, err) < 0)
		return -1;
	if (reply.head.status == 101)
		return exchange_pass_websocket(exchange, &reply, err);
	if (exchange->is_redacted && redact_needs_whole_body(&reply) && can_be_repeated(request)) {
		request->head = exchange->as_sent;
		return deliver_compressed_range(exchange, &reply, err);
	}
	return deliver(exchange, &reply, &reply, err);
}

static void release_all(struct exchange *exchange)
{
	credential_watch_clear(&exchange->credentials);
	exchange_end_admission(exchange);
	task_clear(&exchange->upload);
	fiber_clear_interrupt();
	release_origin(exchange);
	exchange_drop_read_ahead(exchange);
	git_body_clear(&exchange->git_body);
	redactor_clear(&exchange->redactor);
}

/* A cut or a broken upload interrupts the main fiber, whose own error then says only that. */
static const struct error *root_cause(const struct exchange *exchange, const struct error *err)
{
	if (exchange->is_cut)
		return &exchange->why_cut;
	if (exchange->upload_broken)
		return &exchange->upload_error;
	return err;
}

static void refuse(struct exchange *exchange, const struct error *why)
{
	struct h1_channel *h1 = exchange->h1;
	if (h1 && (why->kind == ERR_INVALID || !h1_body_done(&h1->in)))
		h1->keep_alive = false;
	bool with_body = !text_equal(exchange->request->head.method, "HEAD");
	error_reply_send(exchange->guest, with_body, why);
}

int exchange_run(struct origin_pool *pool, struct channel *guest, struct h1_channel *h1,
		 struct envelope *request)
{
	struct exchange exchange = {
		.pool = pool,
		.guest = guest,
		.bare_guest = guest,
		.h1 = h1,
		.request = request,
		.credentials.cut = cut_for_credential,
		.last_progress = now_ms(),
		.main = fiber_self(),
	};
	struct error err;
	daemon_await_report_room();
	int result = carry_out(&exchange, &err);
	release_all(&exchange);
	if (result < 0 && !exchange.replied) {
		refuse(&exchange, root_cause(&exchange, &err));
		result = 0;
	}
	recorded_channel_clear(&exchange.recorded);
	return result;
}

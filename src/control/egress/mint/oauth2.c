#include "control/egress/mint/oauth2.h"

#include "control/egress/mint/issuer.h"
#include "control/egress/mint/refresh_chain.h"
#include "http/url.h"

/* A node that has sent a refresh token has its answer by then, or will get none. */
#define ANSWERED_WITHIN (2 * ISSUER_TIMEOUT + SECONDS(5))
#define EXPIRES_IN_MAX 1000000000

/* RFC 6749, section 2.3.1 */
static void add_basic_login(const char *id, const char *secret, struct buffer *authorization)
{
	scoped(buffer) login = { 0 };
	url_encode(id, &login);
	buffer_add_text(&login, ":");
	url_encode(secret, &login);
	buffer_add_text(authorization, "Basic ");
	base64_encode(buffer_bytes(&login), authorization);
}

struct grant_request {
	const char *refresh_token; /* NULL for the client's own credentials */
	int (*before_send)(void *context, struct error *);
	void *context;
};

static int ask_for_token(const struct mint_order *order, const struct grant_request *grant,
			 struct issuer_reply *reply, struct error *err)
{
	const json_t *settings = order->settings;
	scoped(buffer) form = { 0 }, authorization = { 0 };
	form_add(&form, "grant_type",
		 grant->refresh_token ? "refresh_token" : "client_credentials");
	form_add(&form, "refresh_token", grant->refresh_token);
	form_add(&form, "scope", json_get_text(settings, "scope"));
	form_add(&form, "audience", json_get_text(settings, "audience"));

	const char *id = json_get_text(settings, "client_id");
	const char *secret = json_get_text(settings, "client_secret");
	if (secret && !text_equal(json_get_text(settings, "client_auth"), "post")) {
		add_basic_login(id, secret, &authorization);
	} else {
		form_add(&form, "client_id", id);
		form_add(&form, "client_secret", secret);
	}
	const struct issuer_call call = {
		.url = json_get_text(settings, "token_url"),
		.accept = "application/json",
		.authorization = authorization.len ? buffer_text(&authorization) : NULL,
		.post = { FORM_TYPE, .body = buffer_bytes(&form), .before_send = grant->before_send,
			  .context = grant->context },
	};
	return issuer_ask(order->parts, &call, reply, err);
}

/* Microsoft's older endpoints send the number as text. */
static int64_t lifetime_of(const json_t *answer)
{
	const json_t *expires_in = json_object_get(answer, "expires_in");
	double seconds = json_number_value(expires_in);
	if (json_is_string(expires_in))
		seconds = strtod(json_string_value(expires_in), NULL);
	if (seconds >= 1)
		return SECONDS(lesser(seconds, EXPIRES_IN_MAX));
	return DEFAULT_LIFETIME;
}

static int read_access_token(const struct issuer_reply *reply, const json_t *answer,
			     struct minted *minted, struct error *err)
{
	const char *token = json_get_text(answer, "access_token");
	if (reply->status / 100 != 2 || !token)
		return issuer_refusal(reply, json_get_text(answer, "error"), err);
	minted_clear(minted);
	buffer_add_text(&minted->value, token);
	minted_set_lifetime(minted, reply->asked_at, reply->asked_at + lifetime_of(answer));
	return 0;
}

static int mint_for_client(const struct mint_order *order, struct minted *minted, struct error *err)
{
	scoped(issuer_reply) reply = { 0 };
	if (ask_for_token(order, &(struct grant_request){ 0 }, &reply, err) < 0)
		return -1;
	json_auto_t *answer = issuer_json(&reply);
	return read_access_token(&reply, answer, minted, err);
}

struct renewal {
	const struct mint_order *order;
	struct refresh_chain *chain;
};

static int mark_sent(void *context, struct error *err)
{
	struct renewal *renewal = context;
	return refresh_chain_mark_sent(renewal->order, renewal->chain, err);
}

/* Whether the reply tells what has become of the refresh token. A 504 is a proxy's, whose server
 * may have used it. GitHub refuses with 200 and an `error`. */
static bool is_conclusive(const struct issuer_reply *reply, const json_t *answer)
{
	if (reply->status / 100 != 2)
		return reply->status && reply->status != 504;
	return json_get_text(answer, "access_token") || json_get_text(answer, "refresh_token") ||
	       json_get_text(answer, "error");
}

static void advance(struct refresh_chain *chain, const json_t *answer)
{
	const char *next = json_get_text(answer, "refresh_token");
	if (next && *next && !text_equal(next, buffer_text(&chain->refresh_token))) {
		buffer_clear(&chain->refresh_token);
		buffer_add_text(&chain->refresh_token, next);
		chain->rotation = ROTATES;
	} else if (chain->rotation == ROTATION_UNKNOWN && json_get_text(answer, "access_token")) {
		chain->rotation = DOES_NOT_ROTATE;
	}
}

static int renew(const struct mint_order *order, struct refresh_chain *chain, struct error *err)
{
	struct renewal renewal = { order, chain };
	const struct grant_request grant = { buffer_text(&chain->refresh_token), mark_sent,
					     &renewal };
	scoped(issuer_reply) reply = { 0 };
	chain->sent_at = 0;
	int result = ask_for_token(order, &grant, &reply, err);
	if (!chain->sent_at)
		return -1;

	json_auto_t *answer = issuer_json(&reply);
	if (reply.status / 100 == 2)
		advance(chain, answer);
	if (result == 0)
		result = read_access_token(&reply, answer, &chain->access, err);
	if (!is_conclusive(&reply, answer) && chain->rotation != DOES_NOT_ROTATE)
		return -1;
	if (refresh_chain_settle(order, chain, err) < 0)
		return -1;
	return result;
}

static int check_unsent(const struct refresh_chain *chain, struct error *err)
{
	if (!chain->sent_at)
		return 0;
	if (wall_ms() < chain->sent_at + ANSWERED_WITHIN)
		return error_set(err, ERR_BUSY, "another node renews the secret");
	if (chain->rotation == DOES_NOT_ROTATE)
		return 0;
	return error_set(
		err, ERR_UPSTREAM,
		"its refresh token was sent and no answer came, so it may be spent; set the "
		"secret again with a new one");
}

static int mint_by_refresh(const struct mint_order *order, struct minted *minted, struct error *err)
{
	scoped(refresh_chain) chain = { 0 };
	if (refresh_chain_read(order, &chain, err) < 0)
		return -1;
	if (wall_ms() >= chain.access.renew_at) {
		if (check_unsent(&chain, err) < 0)
			return -1;
		if (renew(order, &chain, err) < 0)
			return -1;
	}
	*minted = chain.access;
	chain.access = (struct minted){ 0 };
	return 0;
}

int oauth2_mint(const struct mint_order *order, struct minted *minted, struct error *err)
{
	if (json_get_text(order->settings, "refresh_token"))
		return mint_by_refresh(order, minted, err);
	return mint_for_client(order, minted, err);
}

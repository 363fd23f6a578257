#include "cluster/member_calls.h"

#include <openssl/crypto.h>

#include "base/cipher.h"
#include "base/text.h"
#include "http/message.h"

#define TOKEN_FIELD "Airlock-Member"
#define REASON_MAX KIB(4)

struct member_token member_token_of(const struct master_key *key)
{
	const struct mac mac = mac_of(bytes_of(key->bytes, sizeof(key->bytes)), TOKEN_FIELD);
	struct member_token token;
	hex_encode(mac_bytes(&mac), token.text.hex);
	return token;
}

int member_call(struct stream *stream, const struct member_token *token,
		const struct member_request *request, struct error *err)
{
	scoped(buffer) fields = { 0 }, reason = { 0 };
	h1_put_field(&fields, TOKEN_FIELD, token->text.hex);
	const struct http_request post = { "POST",       request->route,
					   "member",     buffer_bytes(&fields),
					   "text/plain", request->body };
	scoped(h1_head) reply = { 0 };
	int64_t deadline = deadline_in(request->timeout_ms);
	if (http_ask(stream, &post, &reply, deadline, err) < 0)
		return -1;
	if (reply.status == 204)
		return 0;
	if (http_read_all(stream, &reply.body, REASON_MAX, &reason, deadline, err) < 0)
		return -1;
	return error_set(err, ERR_UPSTREAM, "it answered %d: %s", reply.status,
			 buffer_text(&reason));
}

bool member_call_is(struct http_call *call, const struct member_token *token, const char *route)
{
	const struct h1_head *head = http_call_head(call);
	const char *shown = h1_get(head, TOKEN_FIELD);
	size_t length = strlen(token->text.hex);
	if (!text_equal(head->target, route) || !shown || strlen(shown) != length)
		return false;
	if (CRYPTO_memcmp(shown, token->text.hex, length) != 0)
		return false;
	http_call_record(call)->is_internal = true;
	return true;
}

void member_call_answer(struct http_call *call, const struct error *failure)
{
	if (failure)
		http_reply(call, 500, "text/plain", bytes_of_text(failure->text));
	else
		http_reply(call, 204, NULL, bytes_of("", 0));
}

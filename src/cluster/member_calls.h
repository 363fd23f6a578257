/* Requests from one member to another, on their peer ports. A node's port also takes the clients'
 * requests that are relayed to it, so a member shows a token that only the master key gives. */
#pragma once

#include "base/encoding.h"
#include "control/common/vault.h"
#include "http/server.h"

struct member_token {
	struct digest text;
};
struct member_token member_token_of(const struct master_key *key);

struct member_request {
	const char *route;
	struct bytes body;
	int64_t timeout_ms;
};

/* Succeeds if the other member has answered 204, and then the stream can be used again. */
int member_call(struct stream *stream, const struct member_token *token,
		const struct member_request *request, struct error *err);

/* Whether the call is a member's, to that route. */
bool member_call_is(struct http_call *call, const struct member_token *token, const char *route);
void member_call_answer(struct http_call *call, const struct error *failure); /* NULL if none */

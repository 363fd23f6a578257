/* Puts secrets into a request, as the credential rules say. The caller has verified that the origin
 * is the destination. */
#pragma once

#include "gateway/credentials/credential_watch.h"
#include "http/envelope.h"
#include "policy/verdict.h"

struct injected_request {
	const struct destination *to;
	const struct request_facts *facts;
	const char *body_hash; /* NULL unless inject_needs_body has asked for it */
	struct envelope *envelope;
};

/* Whether the request is to get a signature that covers its whole body. */
bool inject_needs_body(const struct injected_request *request);

/* Adds the credentials that went in to `watch`, and starts it. */
int inject_secrets(const struct injected_request *request, struct credential_watch *watch,
		   struct error *err);

/* Puts secrets into a request, as the credential rules say. The caller has verified that the origin
 * is the destination. */
#pragma once

#include "gateway/credential_watch.h"
#include "http/envelope.h"
#include "policy/verdict.h"

/* Adds the credentials that went in to `watch`, and starts it. */
int inject_secrets(const struct destination *to, const struct request_facts *facts,
		   struct envelope *request, struct credential_watch *watch, struct error *err);

/* Puts secrets into a request, as the credential rules say. The caller has verified that the origin
 * is the destination. */
#pragma once

#include "gateway/credential_watch.h"
#include "http/envelope.h"
#include "policy/verdict.h"

/* `uses` is told what went in, and is then watched. */
int inject_secrets(const struct destination *to, struct envelope *request, struct uses *uses,
		   struct error *err);

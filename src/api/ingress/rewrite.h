/* What changes in a request on its way to a guest's server, and in the reply. No I/O. */
#pragma once

#include "control/sessions/connections.h"
#include "http/envelope.h"
#include "store/tables/sandboxes/ports.h"

#define TOKEN_FIELD "X-Airlock-Token" /* leaves Authorization to the guest */

#define VARIABLES_FIELD "X-Airlock-Variables" /* the sandbox's, for E2B's code interpreter */

struct forwarding {
	struct grant grant;
	const char *target;
	const char *prefix; /* if it came to the API's own origin: the path up to the target */
	const char *token;  /* that it showed, if any */
	bool is_cdp, speaks_tls;
	const char *host;      /* for the guest to see instead; may be NULL */
	const char *variables; /* for VARIABLES_FIELD; may be NULL */
	int64_t patience_ms;   /* with a port on which nothing listens yet */
	bool login_is_ours;    /* so Authorization is not passed on */
};

bool holds_our_token(const char *text); /* an API key or a session's, whether or not it is good */

int rewrite_request(const struct forwarding *how, const struct h1_head *from, bool by_https,
		    struct envelope *to, struct error *err);
int rewrite_reply(const struct forwarding *how, const struct h1_head *request,
		  struct envelope *reply, struct error *err);

/* Points a browser's debugger addresses at the session. */
void rewrite_debugger_urls(const struct forwarding *how, const char *host, bool by_https,
			   struct bytes json, struct buffer *out);

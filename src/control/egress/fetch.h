/* HTTP requests that the daemon itself makes, for registries, ADD token endpoints and webhooks.
 * They reach only what a gateway would: they use the same resolvers, roots and proxy, and each
 * address is judged before a dial. */
#pragma once

#include "base/flow.h"
#include "control/egress/policies.h"
#include "http/message.h"

/* The arguments are borrowed for the life of the process. */
int fetch_configure(const struct strings *resolvers, struct bytes roots,
		    const struct endpoint *proxy, const char *proxy_login, struct error *err);

/* Whether `fetch_post` could use this URL. */
int fetch_check_secure_url(const char *url, struct error *err);

struct fetch_request {
	const struct policies *policies;
	/* NULL allows every public host, and the private ones that the operator has opened. */
	json_t *policy;
	const char *url, *accept;
	uint64_t from; /* the offset of the first byte that is wanted */
	/* A redirect to another origin drops `authorization`, and uses that origin's entry here. */
	const char *authorization;
	const json_t *authorizations_elsewhere;
};

/* Checks the URL's form, and that it does not lead only to addresses that are closed. A name that
 * does not resolve passes, since each request is judged again. */
int fetch_check_target(const struct fetch_request *request, struct error *err);

struct fetch_post {
	const char *content_type;
	struct bytes fields, body;
	/* If set, this is called once the server has proved who it is, before anything is sent. */
	int (*before_send)(void *context, struct error *);
	void *context;
	int64_t timeout_ms; /* for the handshake, and again for the head of the reply */
	bool allows_plain_http;
};

struct fetched {
	struct stream *stream;
	struct h1_head head;
	char origin[320];  /* the scheme and the authority that have answered */
	bool is_elsewhere; /* a redirect has led to another origin */
};

/* Follows redirects, and leaves the body to be read. Any final status is a success. */
int fetch_open(const struct fetch_request *request, struct fetched *reply, struct error *err);
/* Follows no redirect. */
int fetch_post(const struct fetch_request *request, const struct fetch_post *post,
	       struct fetched *reply, struct error *err);
struct byte_source fetched_body(struct fetched *reply);
void fetched_clear(struct fetched *reply);

/* HTTP GETs that the daemon itself makes, for registries and ADD. They reach only what a gateway
 * would: they use the same resolvers, roots and proxy, and each address is judged before a dial. */
#pragma once

#include "base/flow.h"
#include "control/egress/policies.h"
#include "http/message.h"

/* The arguments are borrowed for the life of the process. */
int fetch_configure(const struct strings *resolvers, struct bytes roots,
		    const struct endpoint *proxy, const char *proxy_login, struct error *err);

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

struct fetched {
	struct stream *stream;
	struct h1_head head;
	char origin[320];  /* the scheme and the authority that have answered */
	bool is_elsewhere; /* a redirect has led to another origin */
};

/* Follows redirects, and leaves the body to be read. Any final status is a success. */
int fetch_open(const struct fetch_request *request, struct fetched *reply, struct error *err);
struct byte_source fetched_body(struct fetched *reply);
void fetched_clear(struct fetched *reply);

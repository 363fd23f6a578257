/* The daemon's own GETs, for registries and ADD. They go where a gateway would let them: the same
 * resolvers, roots and proxy, and a verdict on each address before it is dialled. */
#pragma once

#include "base/flow.h"
#include "control/egress/policies.h"
#include "http/message.h"

/* All of it is borrowed for good. */
int fetch_configure(const struct strings *resolvers, struct bytes roots,
		    const struct endpoint *proxy, const char *proxy_login, struct error *err);

struct fetch_request {
	const struct policies *policies;
	/* NULL allows every public host, and the private ones that the operator has opened. */
	json_t *policy;
	const char *url, *accept;
	const char *authorization; /* it does not follow a redirect to another origin */
	uint64_t from;             /* a range, if it is not 0 */
	const json_t *authorizations_elsewhere; /* for those origins, by each one's name */
};

struct fetched {
	struct stream *stream;
	struct h1_head head;
	char origin[320];  /* the scheme and the authority that have answered */
	bool is_elsewhere; /* that is not the origin that was asked */
};

/* Follows redirects, and leaves the body to be read. Any final status is a success. */
int fetch_open(const struct fetch_request *request, struct fetched *reply, struct error *err);
struct byte_source fetched_body(struct fetched *reply);
void fetched_clear(struct fetched *reply);

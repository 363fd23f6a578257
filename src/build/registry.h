/* Reads from an OCI registry. What it gives is checked against its digests by the caller. */
#pragma once

#include "base/encoding.h"
#include "build/fetch.h"

/* `[http://][HOST[:PORT]/]PATH[:TAG][@sha256:HEX]`, with Docker's defaults. */
struct image_ref {
	char host[300], repository[256], tag[129];
	struct digest digest; /* may be empty */
	bool is_plain;        /* HTTP, as asked for or on loopback */
};

int image_ref_parse(const char *text, struct image_ref *ref, struct error *err);

struct registry {
	const struct policies *policies;
	struct image_ref ref;
	const json_t *logins; /* each host's username and password */
	char *authorization;
	json_t *authorizations_elsewhere; /* by origin, for those that it redirects to */
};

void registry_clear(struct registry *registry);

/* `kind` is "manifests" or "blobs". It tries again, and goes on from where a download broke off. */
int registry_get(struct registry *registry, const char *kind, const char *name,
		 const struct byte_sink *sink, struct error *err);

/* Reads from an OCI registry. The caller checks what it gets against the digests. */
#pragma once

#include "base/encoding.h"
#include "control/egress/fetch.h"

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
	json_t *authorizations_elsewhere; /* for each origin that the registry redirects to */
};

void registry_clear(struct registry *registry);

/* `kind` is "manifests" or "blobs". A download that breaks off is retried from where it stopped. */
int registry_get(struct registry *registry, const char *kind, const char *name,
		 const struct byte_sink *sink, struct error *err);

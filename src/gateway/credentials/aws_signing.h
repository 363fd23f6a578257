/* Signs a request anew that the guest has signed with AWS's placeholders. The gateway gets only a
 * key for one day, region and service. */
#pragma once

#include "gateway/credentials/credential_watch.h"
#include "http/envelope.h"

/* Whether the request is signed so, and does not state its body's hash. Only S3's requests do. */
bool aws_signing_needs_body(const struct envelope *request);

struct aws_signing {
	const struct request_line *line;
	const struct credential_rule *rule;
	const char *secret;
	const char *body_hash; /* if aws_signing_needs_body */
	struct credential_watch *watch;
};

/* Leaves any other request as it is. */
int aws_sign_again(const struct aws_signing *signing, struct envelope *request, struct error *err);

/* SPACE's credential references: secrets that only point to a value in AWS Secrets Manager. */
#pragma once

#include "control/egress/secrets.h"

struct reference_request {
	const char *secret_arn;
	const char *request_id; /* the same one gives the same secret, for as long as that exists */
};

int references_create(struct secrets *secrets, const struct caller *caller,
		      const struct reference_request *request, struct stored_secret *secret,
		      struct error *err);

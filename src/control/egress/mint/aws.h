/* Credentials from AWS: keys as they are stored, those of an assumed role, and values that are kept
 * in Secrets Manager. */
#pragma once

#include "control/egress/mint/minted.h"

#define AWS_DEFAULT_REGION "us-east-1"

/* A secret in Secrets Manager is read only for the organisation whose id is in this tag. */
#define AWS_OWNER_TAG "space-org-id"

struct secret_arn {
	char region[64];
};
bool secret_arn_parse(const char *text, struct secret_arn *arn);

mint_function aws_mint_keys;
mint_function aws_read_secret;

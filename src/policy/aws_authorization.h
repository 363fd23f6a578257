/* The Authorization header of AWS Signature Version 4, as a guest's SDK writes it. */
#pragma once

#include "base/macros.h"

#define AWS_KEY_ID_VARIABLE "AWS_ACCESS_KEY_ID"
#define AWS_SECRET_VARIABLE "AWS_SECRET_ACCESS_KEY"
#define AWS_KEY_ID_PLACEHOLDER "airlock-" AWS_KEY_ID_VARIABLE "-placeholder"
#define AWS_SECRET_PLACEHOLDER "airlock-" AWS_SECRET_VARIABLE "-placeholder"

struct aws_authorization {
	char region[64], service[64];
	char signed_headers[2048]; /* their names, with semicolons between */
};

/* False unless the header has this form, and AWS_KEY_ID_PLACEHOLDER as its key. */
bool aws_authorization_parse(const char *value, struct aws_authorization *authorization);

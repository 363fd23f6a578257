/* AWS Signature Version 4 as S3 takes it, in the Authorization field. No I/O. */
#pragma once

#include "base/bytes.h"
#include "base/encoding.h"
#include "http/sigv4.h"

struct s3_identity {
	char key_id[256], secret[256], region[64];
	char token[8192]; /* may be empty */
};

/* What is signed is what is sent, so all of it must be in its canonical form. */
struct s3_signed {
	const char *method, *host;
	const char *path;  /* from sigv4_encode_path */
	const char *query; /* NAME=VALUE by url_encode, sorted by name; may be empty */
	struct digest body;
	int64_t time_ms;
};

/* Adds Host, the x-amz fields and Authorization to a request's head. */
void s3_sign(const struct s3_identity *identity, const struct s3_signed *request,
	     struct buffer *head);

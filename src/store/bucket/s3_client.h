/* Sends signed requests to S3 over pooled connections, and retries those whose failure may pass.
 * Every request must be safe to repeat. No redirect is followed. */
#pragma once

#include "http/tls.h"
#include "store/bucket/s3_address.h"

struct s3_client {
	struct s3_address address;
	SSL_CTX *tls; /* NULL for plain HTTP */
	struct idle_connection {
		struct stream *stream;
		int64_t until;
	} idle[16];
	size_t idle_count;
};

int s3_client_init(struct s3_client *client, const char *url, struct error *err);
void s3_client_clear(struct s3_client *client);

struct s3_call {
	/* The request */
	const char *method;
	const char *key; /* NULL for the bucket itself */
	const char *query;
	struct bytes body;
	size_t reply_max;

	/* The current try */
	struct digest body_digest;
	char body_md5[25]; /* in base64 */
	int64_t stall_timeout, deadline, last_progress;

	/* The reply */
	int status;          /* 0 until a whole reply has come */
	int64_t answered_ms; /* by the server's clock */
	struct buffer reply;
	struct buffer code; /* of an error */
};

void s3_call_clear(struct s3_call *call);

/* Fails as ERR_NOT_FOUND, ERR_TOO_LARGE or, for anything else, ERR_UNAVAILABLE. */
int s3_perform(struct s3_client *client, struct s3_call *call, struct error *err);

/* Whether the call that has failed with this error could succeed if it were repeated. */
bool s3_is_retryable(const struct s3_call *call, const struct error *err);

/* AWS Signature Version 4, in the Authorization field. No I/O. */
#pragma once

#include "base/cipher.h"
#include "base/clock.h"
#include "http/h1.h"

#define SIGV4_SCOPE_SIZE 160

struct timestamp sigv4_time(int64_t unix_ms); /* for X-Amz-Date */
void sigv4_scope(const struct timestamp *time, const char *region, const char *service,
		 char scope[static SIGV4_SCOPE_SIZE]);

/* The key signs only within the scope, and does not give the secret away. */
struct mac sigv4_key(const char *secret, const char *scope);

/* Every part is in its canonical form. */
struct sigv4_request {
	const char *method, *path, *query;
	const struct h1_field
		*fields; /* in lower case and sorted; one without a value is left out */
	size_t field_count;
	const char *payload_hash;
	const char *time, *scope;
};

/* Adds the value of Authorization to `out`. */
void sigv4_authorize(const char *key_id, const struct mac *key, const struct sigv4_request *request,
		     struct buffer *out);

void sigv4_encode_path(const char *path, struct buffer *out); /* all but its slashes */
void sigv4_canonical_query(const char *query, struct buffer *out);

/* A guest's Authorization and query, as the gateway reads them to sign again; and a secret's ARN.
 */
#include "base/alloc.h"
#include "control/egress/mint/aws.h"
#include "fuzz.h"
#include "http/sigv4.h"
#include "policy/aws_authorization.h"

#define NAME_BYTES LETTERS DIGITS "_.-"

/* What is read goes into a scope and into a header field. */
static void check_authorization(const char *value)
{
	struct aws_authorization read;
	if (!aws_authorization_parse(value, &read))
		return;
	ENSURE(strstr(value, AWS_KEY_ID_PLACEHOLDER));
	ENSURE(text_made_of(read.region, NAME_BYTES, 1, SIZE_MAX));
	ENSURE(text_made_of(read.service, NAME_BYTES, 1, SIZE_MAX));
	ENSURE(text_made_of(read.signed_headers, TOKEN_BYTES ";", 1, SIZE_MAX));
}

static void check_query(const char *query)
{
	scoped(buffer) canonical = { 0 };
	sigv4_canonical_query(query, &canonical);
	ENSURE(text_made_of(buffer_text(&canonical), NAME_BYTES "~%&=", 0, SIZE_MAX));
}

/* The region goes into a host name. */
static void check_arn(const char *text)
{
	struct secret_arn arn;
	if (secret_arn_parse(text, &arn))
		ENSURE(text_made_of(arn.region, LETTERS DIGITS "-", 1, 63));
}

void fuzz(struct bytes input)
{
	auto_free char *authorization = next_text(&input);
	auto_free char *query = next_text(&input);
	auto_free char *arn = next_text(&input);
	check_authorization(authorization);
	check_query(query);
	check_arn(arn);
}

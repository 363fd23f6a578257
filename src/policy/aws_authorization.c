#include "policy/aws_authorization.h"

#include "base/text.h"

#define SCOPE_BYTES "abcdefghijklmnopqrstuvwxyz" DIGITS "-"

/* Each of these moves `rest` past what it takes, and returns whether that was there. */
static bool take_text(const char **rest, const char *text)
{
	const char *after = text_after(*rest, text);
	if (after)
		*rest = after;
	return after;
}

static bool take_word(const char **rest, const char *alphabet, char *word, size_t size)
{
	size_t length = strspn(*rest, alphabet);
	if (!length || !text_format(word, size, "%.*s", (int)length, *rest))
		return false;
	*rest += length;
	return true;
}

static bool take_name(const char **rest, const char *name)
{
	*rest += strspn(*rest, ", ");
	return take_text(rest, name);
}

static bool take_credential(const char **rest, struct aws_authorization *authorization)
{
	char date[9];
	if (!take_name(rest, "Credential=" AWS_KEY_ID_PLACEHOLDER "/"))
		return false;
	if (!take_word(rest, DIGITS, date, sizeof(date)) || !take_text(rest, "/"))
		return false;
	if (!take_word(rest, SCOPE_BYTES, authorization->region, sizeof(authorization->region)))
		return false;
	if (!take_text(rest, "/"))
		return false;
	if (!take_word(rest, SCOPE_BYTES, authorization->service, sizeof(authorization->service)))
		return false;
	return take_text(rest, "/aws4_request");
}

bool aws_authorization_parse(const char *value, struct aws_authorization *authorization)
{
	const char *rest = value;
	if (!rest || !take_text(&rest, "AWS4-HMAC-SHA256 ") ||
	    !take_credential(&rest, authorization))
		return false;
	if (!take_name(&rest, "SignedHeaders="))
		return false;
	if (!take_word(&rest, SCOPE_BYTES "_.;", authorization->signed_headers,
		       sizeof(authorization->signed_headers)))
		return false;
	return take_name(&rest, "Signature=") && text_made_of(rest, LOWER_HEX, 64, 64);
}

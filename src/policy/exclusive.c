#include "policy/exclusive.h"

#include "base/alloc.h"
#include "policy/aws_authorization.h"
#include "policy/path.h"

#define SCHEME_MAX 16
/* Some hosts take a token as the user's name. No token is this short. */
#define USER_NAME_MAX 16

bool credential_rules_are_exclusive(const struct credential_rules *rules, const char *host)
{
	FOREACH_RULE(rule, rules)
		if (rule->is_exclusive && pattern_matches(rule->host, host))
			return true;
	return false;
}

static bool is_placeholder(const struct credential_rules *rules, const char *host, const char *text)
{
	FOREACH_RULE(rule, rules)
		FOREACH_BINDING(binding, rule)
			if (text_equal(binding->placeholder, text) &&
			    pattern_matches(rule->host, host))
				return true;
	return false;
}

static bool is_no_token(const char *text)
{
	return strlen(text) <= USER_NAME_MAX || strchr(text, '@');
}

static bool login_is_placeholder(const struct credential_rules *rules, const char *host,
				 const char *base64)
{
	scoped(buffer) decoded = { 0 };
	if (!base64_decode(bytes_of_text(base64), &decoded))
		return false;
	auto_free char *user = xstrdup(buffer_text(&decoded));
	char *password = strchr(user, ':');
	if (!password || strlen(user) != decoded.len)
		return false;
	*password++ = 0;
	if (is_placeholder(rules, host, password))
		return is_no_token(user) || is_placeholder(rules, host, user);
	return is_placeholder(rules, host, user) && is_no_token(password);
}

/* The placeholder may follow a scheme, as in "Bearer X", or a cookie's name. */
static bool holds_only_placeholder(const struct credential_rules *rules, const char *host,
				   const char *value)
{
	if (strncasecmp(value, "Basic ", strlen("Basic ")) == 0)
		return login_is_placeholder(rules, host, value + strlen("Basic "));
	if (aws_authorization_parse(value, &(struct aws_authorization){ 0 }))
		return true;
	size_t scheme = strspn(value, LETTERS "-");
	size_t cookie_name = strspn(value, TOKEN_BYTES);
	if (scheme <= SCHEME_MAX && value[scheme] == ' ')
		value += scheme + 1;
	else if (value[cookie_name] == '=')
		value += cookie_name + 1;
	return is_placeholder(rules, host, value);
}

/* Only the last word counts, since clients label their requests with headers such as Session-Id. */
static bool names_credential(const char *name)
{
	if (text_among_any_case(
		    name, STRINGS("sec-websocket-key", "idempotency-key", "x-idempotency-key")))
		return false;
	const char *last_word = name + strlen(name);
	while (last_word > name && !strchr("-_", last_word[-1]))
		last_word--;
	return header_is_credential(last_word);
}

bool header_has_own_credential(const struct credential_rules *rules, const char *host,
			       const char *name, const char *value)
{
	/* A browser cannot set a WebSocket's headers, so APIs take a key as a subprotocol. */
	if (strcasecmp(name, "sec-websocket-protocol") == 0)
		return header_is_credential(value);
	if (!*value || !names_credential(name))
		return false;
	return !holds_only_placeholder(rules, host, value);
}

/* These are whole names, since a `page_token` or a `sort_key` is no credential. */
static bool parameter_is_credential(const char *letters, const char *value)
{
	static const char *const names[] = {
		"accesskey",
		"accesstoken",
		"apikey",
		"apitoken",
		"appkey",
		"auth",
		"authorization",
		"authtoken",
		"awsaccesskeyid",
		"bearertoken",
		"clientsecret",
		"idtoken",
		"jobtoken",
		"jwt",
		"key",
		"oauthtoken",
		"passwd",
		"password",
		"privatetoken",
		"refreshtoken",
		"secret",
		"sig",
		"signature",
		"subscriptionkey",
		"token",
		"xamzcredential",
		"xamzsecuritytoken",
		"xamzsignature",
		"xapikey",
		"xgoogapikey",
		"xgoogcredential",
		"xgoogsignature",
		NULL,
	};
	return *value && text_among(letters, names);
}

bool query_has_own_credential(const char *target)
{
	return query_has_parameter(target, parameter_is_credential);
}

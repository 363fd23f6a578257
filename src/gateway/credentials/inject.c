#include "gateway/credentials/inject.h"

#include "base/encoding.h"
#include "base/text.h"
#include "gateway/credentials/aws_signing.h"
#include "gateway/credentials/secret_cache.h"
#include "gateway/gateway.h"
#include "gateway/redaction/mask.h"

#define BASIC "Basic "
#define INJECTED_MAX KIB(64)

/* All of the texts are kept by the request. */
struct injection {
	const struct destination *to;
	const struct request_facts *facts;
	struct request_line line;
	struct envelope *request;
	struct credential_watch *watch;
	const struct credential_rule *rule; /* the last that has applied */
	struct aws_signing signing;         /* its secret is NULL unless a rule asks for that */

	struct fetched {
		const char *secret, *value;
	} fetched[32];
	size_t fetched_count;

	/* The headers that a binding has set and no later one may change, ending with NULL. */
	const char *bound[H1_FIELDS_MAX + 1];
	size_t bound_count;
	size_t bytes;
};

/* Fetches a secret once for each request, and has it masked and watched from then on. */
static const char *secret_value(struct injection *injection, const char *secret, struct error *err)
{
	for (size_t i = 0; i < injection->fetched_count; i++)
		if (text_equal(injection->fetched[i].secret, secret))
			return injection->fetched[i].value;
	if (injection->fetched_count == COUNT(injection->fetched)) {
		error_set(err, ERR_TOO_LARGE, "the request needs over %zu secrets",
			  COUNT(injection->fetched));
		return NULL;
	}

	struct cached_secret found;
	if (secret_cache_get(injection->to, &injection->line, injection->rule, secret, &found,
			     err) < 0)
		return NULL;
	const char *value = envelope_keep(injection->request, found.value);
	if (!*value || !h1_value_valid(value)) {
		error_set(err, ERR_FORBIDDEN, "the secret %s cannot go into a header", secret);
		return NULL;
	}
	mask_remember(injection->rule->host, value);
	credential_watch_add(injection->watch, found.name, found.id);
	injection->fetched[injection->fetched_count++] = (struct fetched){ secret, value };
	return value;
}

/* Copies a new header value into the request, within a bound on all such values together. */
static const char *keep(struct injection *injection, const struct buffer *text, struct error *err)
{
	injection->bytes += text->len;
	if (injection->bytes > INJECTED_MAX) {
		error_set(err, ERR_TOO_LARGE, "with its secrets, the header section is too large");
		return NULL;
	}
	return envelope_keep(injection->request, buffer_bytes(text));
}

/* Turns `text`, a login that holds `value`, into Basic credentials. The encoded form gives the
 * value away as well, so it is masked too. */
static void encode_basic(const char *value, struct buffer *text)
{
	scoped(buffer) plain = *text;
	*text = (struct buffer){ 0 };
	buffer_add_text(text, BASIC);
	base64_encode(buffer_bytes(&plain), text);
	mask_remember_base64(value);
}

/* Stops replacing once `out` is too large to be kept. */
static void replace_all(struct bytes text, const char *slot, const char *value, struct buffer *out)
{
	struct bytes before;
	while (out->len <= INJECTED_MAX && bytes_split_at(&text, slot, &before)) {
		buffer_add(out, before);
		buffer_add_text(out, value);
	}
	buffer_add(out, text);
}

static void format_header(const struct binding *binding, const char *value, struct buffer *text)
{
	if (binding->basic_user) {
		buffer_printf(text, "%s:%s", binding->basic_user, value);
		encode_basic(value, text);
	} else if (binding->template) {
		replace_all(bytes_of_text(binding->template), TEMPLATE_SLOT, value, text);
	} else {
		buffer_add_text(text, value);
	}
}

static int bind_header(struct injection *injection, const struct binding *binding,
		       struct error *err)
{
	if (text_among_any_case(binding->header, injection->bound))
		return 0;
	const char *value = binding->value;
	if (!value)
		value = secret_value(injection, binding->secret, err);
	if (!value)
		return -1;
	if (binding_is_credential(binding)) {
		if (!binding->template && !binding->basic_user)
			mask_remember_header(injection->rule->host, binding->header, value);
		if (binding->value)
			credential_watch_add(injection->watch, binding->header, "");
	}

	scoped(buffer) text = { 0 };
	format_header(binding, value, &text);
	const char *name = envelope_keep(injection->request, bytes_of_text(binding->header));
	const char *formatted = keep(injection, &text, err);
	if (!formatted || envelope_set(injection->request, name, formatted, err) < 0)
		return -1;
	envelope_last(injection->request)->is_sensitive = true;
	injection->bound[injection->bound_count++] = name;
	return 0;
}

static bool decode_basic(const char *value, struct buffer *login)
{
	if (strncasecmp(value, BASIC, strlen(BASIC)) != 0)
		return false;
	return base64_decode(bytes_of_text(value + strlen(BASIC)), login);
}

/* Replaces the binding's placeholder in one field, also inside Basic credentials. */
static int swap_placeholder(struct injection *injection, const struct binding *binding,
			    struct h1_field *field, struct error *err)
{
	scoped(buffer) login = { 0 };
	bool is_basic = decode_basic(field->value, &login);
	struct bytes original = is_basic ? buffer_bytes(&login) : bytes_of_text(field->value);
	size_t offset;
	if (!bytes_find(original, bytes_of_text(binding->placeholder), &offset) ||
	    text_among_any_case(field->name, injection->bound))
		return 0;

	const char *value = secret_value(injection, binding->secret, err);
	if (!value)
		return -1;
	scoped(buffer) text = { 0 };
	replace_all(original, binding->placeholder, value, &text);
	if (is_basic)
		encode_basic(value, &text);
	const char *swapped = keep(injection, &text, err);
	if (!swapped)
		return -1;
	field->value = swapped;
	field->is_sensitive = true;
	return 0;
}

static int apply_binding(struct injection *injection, const struct binding *binding,
			 struct error *err)
{
	if (binding->signs_for_aws) {
		if (!injection->signing.secret) {
			injection->signing.rule = injection->rule;
			injection->signing.secret = binding->secret;
		}
		return 0;
	}
	if (binding->header)
		return bind_header(injection, binding, err);
	FOREACH_FIELD(field, injection->request)
		if (swap_placeholder(injection, binding, field, err) < 0)
			return -1;
	return 0;
}

static bool rule_applies(const struct injection *injection, const struct credential_rule *rule)
{
	if (!credential_rule_covers(rule, &injection->line))
		return false;
	/* A server may act on another method than the one that the rule allows. */
	return !rule->methods || !injection->facts->overrides_method;
}

static int apply_rules(struct injection *injection, const struct credential_rules *rules,
		       struct error *err)
{
	FOREACH_RULE(rule, rules) {
		if (!rule_applies(injection, rule))
			continue;
		injection->rule = rule;
		FOREACH_BINDING(binding, rule)
			if (apply_binding(injection, binding, err) < 0)
				return -1;
		if (rule->is_final)
			break;
	}
	/* A signature covers headers, so it comes when those are final. */
	if (injection->signing.secret)
		return aws_sign_again(&injection->signing, injection->request, err);
	return 0;
}

static bool signs_for_host(const struct credential_rules *rules, const char *host)
{
	FOREACH_RULE(rule, rules)
		FOREACH_BINDING(binding, rule)
			if (binding->signs_for_aws && pattern_matches(rule->host, host))
				return true;
	return false;
}

bool inject_needs_body(const struct injected_request *request)
{
	return signs_for_host(&settings.policy->credentials, request->to->name) &&
	       aws_signing_needs_body(request->envelope);
}

int inject_secrets(const struct injected_request *injected, struct credential_watch *watch,
		   struct error *err)
{
	const struct destination *to = injected->to;
	struct envelope *request = injected->envelope;
	const struct h1_head original = request->head;
	const struct request_line line = { to->name, to->port, original.method, original.target };
	for (;;) {
		owned(policy) policy = policy_hold(settings.policy);
		struct injection injection = { to, injected->facts, line, request, watch };
		injection.signing = (struct aws_signing){ &line, .body_hash = injected->body_hash,
							  .watch = watch };
		credential_watch_clear(watch);
		int result = apply_rules(&injection, &policy->credentials, err);
		if (policy == settings.policy) {
			credential_watch_start(watch, &line);
			return result;
		}
		request->head = original; /* the policy changed while we waited for a secret */
	}
}

#include "gateway/inject.h"

#include "base/encoding.h"
#include "base/text.h"
#include "gateway/gateway.h"
#include "gateway/mask.h"
#include "gateway/secret_cache.h"

#define BASIC "Basic "
#define INJECTED_MAX KIB(64)

struct injection {
	const struct destination *to;
	struct request_line line;
	struct envelope *request;
	struct uses *uses;
	const struct credential_rule *rule; /* the last that has applied */
	/* What has been borrowed and what has been set. All of it is kept by the request. */
	struct loan {
		const char *secret, *value;
	} loans[32];
	const char *bound[H1_FIELDS_MAX + 1];
	size_t loan_count, bound_count, bytes;
};

static const char *borrow(struct injection *injection, const char *secret, struct error *err)
{
	for (size_t i = 0; i < injection->loan_count; i++)
		if (text_equal(injection->loans[i].secret, secret))
			return injection->loans[i].value;
	if (injection->loan_count == COUNT(injection->loans)) {
		error_set(err, ERR_TOO_LARGE, "the request needs over %zu secrets",
			  COUNT(injection->loans));
		return NULL;
	}

	struct borrowed lent;
	if (secret_cache_get(injection->to, &injection->line, injection->rule, secret, &lent, err) <
	    0)
		return NULL;
	const char *value = envelope_keep(injection->request, lent.value);
	if (!*value || !h1_value_valid(value)) {
		error_set(err, ERR_FORBIDDEN, "the secret %s cannot go into a header", secret);
		return NULL;
	}
	mask_remember(injection->rule->host, value);
	uses_add(injection->uses, lent.name, lent.id);
	injection->loans[injection->loan_count++] = (struct loan){ secret, value };
	return value;
}

static const char *keep(struct injection *injection, const struct buffer *text, struct error *err)
{
	injection->bytes += text->len;
	if (injection->bytes <= INJECTED_MAX)
		return envelope_keep(injection->request, buffer_bytes(text));
	error_set(err, ERR_TOO_LARGE, "with its secrets, the header section is too large");
	return NULL;
}

/* The encoded form gives the secret away as well. */
static void encode_basic(const char *value, struct buffer *text)
{
	scoped(buffer) plain = *text;
	*text = (struct buffer){ 0 };
	buffer_add_text(text, BASIC);
	base64_encode(buffer_bytes(&plain), text);
	mask_remember_base64(value);
}

static void replace_all(struct bytes text, const char *slot, const char *value, struct buffer *out)
{
	for (struct bytes before;
	     out->len <= INJECTED_MAX && bytes_split_at(&text, slot, &before);) {
		buffer_add(out, before);
		buffer_add_text(out, value);
	}
	buffer_add(out, text);
}

static int bind_header(struct injection *injection, const struct binding *binding,
		       struct error *err)
{
	if (text_among_any_case(binding->header, injection->bound))
		return 0;
	const char *value =
		binding->value ? binding->value : borrow(injection, binding->secret, err);
	if (!value)
		return -1;
	if (binding_is_credential(binding) && !binding->template && !binding->basic_user)
		mask_remember_header(injection->rule->host, binding->header, value);
	if (binding_is_credential(binding) && binding->value)
		uses_add(injection->uses, binding->header, "");

	scoped(buffer) text = { 0 };
	if (binding->basic_user) {
		buffer_printf(&text, "%s:%s", binding->basic_user, value);
		encode_basic(value, &text);
	} else {
		replace_all(bytes_of_text(binding->template ? binding->template : TEMPLATE_SLOT),
			    TEMPLATE_SLOT, value, &text);
	}
	const char *name = envelope_keep(injection->request, bytes_of_text(binding->header));
	value = keep(injection, &text, err);
	if (!value || envelope_set(injection->request, name, value, err) < 0)
		return -1;
	envelope_last(injection->request)->is_sensitive = true;
	injection->bound[injection->bound_count++] = name;
	return 0;
}

static int swap_placeholder(struct injection *injection, const struct binding *binding,
			    struct h1_field *field, struct error *err)
{
	scoped(buffer) decoded = { 0 }, text = { 0 };
	bool is_basic = strncasecmp(field->value, BASIC, strlen(BASIC)) == 0 &&
			base64_decode(bytes_of_text(field->value + strlen(BASIC)), &decoded);
	struct bytes original = is_basic ? buffer_bytes(&decoded) : bytes_of_text(field->value);
	if (!bytes_find(original, bytes_of_text(binding->placeholder), &(size_t){ 0 }) ||
	    text_among_any_case(field->name, injection->bound))
		return 0;

	const char *value = borrow(injection, binding->secret, err);
	if (!value)
		return -1;
	replace_all(original, binding->placeholder, value, &text);
	if (is_basic)
		encode_basic(value, &text);
	value = keep(injection, &text, err);
	if (!value)
		return -1;
	*field = (struct h1_field){ field->name, value, .is_sensitive = true };
	return 0;
}

static bool overrides_method(const struct envelope *request)
{
	FOREACH_FIELD(field, request)
		if (text_among_any_case(field->name, STRINGS("x-http-method-override",
							     "x-http-method", "x-method-override")))
			return true;
	return false;
}

static int apply_rule(struct injection *injection, const struct credential_rule *rule,
		      struct error *err)
{
	if ((injection->rule && injection->rule->is_final) ||
	    !credential_rule_covers(rule, &injection->line) ||
	    (rule->methods && overrides_method(injection->request)))
		return 0;
	injection->rule = rule;
	FOREACH_BINDING(binding, rule) {
		if (binding->header && bind_header(injection, binding, err) < 0)
			return -1;
		if (binding->header)
			continue;
		FOREACH_FIELD(field, injection->request)
			if (swap_placeholder(injection, binding, field, err) < 0)
				return -1;
	}
	return 0;
}

int inject_secrets(const struct destination *to, struct envelope *request, struct uses *uses,
		   struct error *err)
{
	const struct h1_head original = request->head;
	const struct request_line line = { to->name, to->port, original.method, original.target };
	for (;;) {
		owned(policy) policy = policy_hold(settings.policy);
		struct injection injection = { to, line, request, uses };
		int result = 0;
		uses_clear(uses);
		FOREACH_RULE(rule, &policy->credentials)
			result = result < 0 ? -1 : apply_rule(&injection, rule, err);
		if (policy == settings.policy) {
			uses->request = line;
			uses_watch(uses);
			return result;
		}
		request->head = original; /* the policy changed while we waited for a secret */
	}
}

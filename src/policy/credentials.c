#include "policy/credentials.h"

#include "base/alloc.h"
#include "base/id.h"
#include "base/text.h"
#include "policy/path.h"
#include "policy/schemas.h"

#define BINDINGS_MAX 16

#define invalid(err, ...) error_set(err, ERR_INVALID, __VA_ARGS__)

bool secret_name_valid(const char *name)
{
	return text_made_of(name, LETTERS DIGITS "._-", 1, SECRET_NAME_SIZE - 1) &&
	       !id_valid(name, "");
}

bool header_is_for_gateway(const char *name)
{
	static const char *const names[] = {
		"connection",
		"keep-alive",
		"te",
		"trailer",
		"transfer-encoding",
		"upgrade",
		"http2-settings",
		"host",
		"forwarded",
		"x-forwarded-host",
		"x-forwarded-server",
		"x-host",
		"x-http-host-override",
		"x-original-host",
		"x-original-url",
		"x-rewrite-url",
		NULL,
	};
	/* Some servers take an underscore for a hyphen. */
	char plain[24];
	size_t length = 0;
	for (; name[length] && length < sizeof(plain) - 1; length++)
		plain[length] = (char)(name[length] == '_' ? '-' : name[length]);
	plain[length] = 0;
	text_make_lower(plain);
	for (const char *const *known = names; *known; known++)
		if (**known == *plain && text_equal(*known, plain))
			return true;
	return (*plain == 'p' && text_after(plain, "proxy-")) ||
	       (*plain == 'f' && text_after(plain, "fastly-") && !text_equal(plain, "fastly-key"));
}

/* A word must end so: X-ApiKey is one, and X-Author is not. */
bool header_is_credential(const char *name)
{
	static const char *const endings[] = {
		"auth",       "authentication", "authorization", "bearer", "cookie",
		"credential", "credentials",    "jwt",           "key",    "password",
		"secret",     "session",        "signature",     "token",
	};
	/* E2B's programs have a host echo such a header, to see that a rule is in force. */
	if (strcasestr(name, "-test-token"))
		return false;
	FOREACH(ending, endings)
		for (const char *at = name; (at = strcasestr(at, *ending)); at++)
			if (!strspn(at + strlen(*ending), LETTERS))
				return true;
	return false;
}

bool binding_is_credential(const struct binding *binding)
{
	return !binding->value || header_is_credential(binding->header);
}

static bool is_printable(const char *text)
{
	for (; *text; text++)
		if ((uint8_t)*text < ' ' || *text == 0x7f)
			return false;
	return true;
}

static int read_reference(const json_t *object, struct binding *binding, struct error *err)
{
	const char *name = json_get_text(object, "secret");
	const char *id = json_get_text(object, "credential_reference_id");
	if (!name == !id)
		return error_set(err, ERR_WRONG_SHAPE,
				 "give either secret or credential_reference_id");
	text_copy(binding->secret, name ? name : id);
	if (name)
		return secret_name_valid(name) ? 0 : invalid(err, "secret must be a secret's name");
	text_make_lower(binding->secret);
	if (id_valid(binding->secret, ""))
		return 0;
	return invalid(err, "credential_reference_id must be a UUID");
}

static int read_header_binding(const json_t *object, struct binding *binding, struct error *err)
{
	binding->header = json_get_text(object, "header_name");
	binding->value = json_get_text(object, "value");
	binding->template = json_get_text(object, "value_template");
	binding->basic_user = json_get_text(object, "basic_username");
	if (!binding->value && read_reference(object, binding, err) < 0)
		return -1;

	const char *header = binding->header, *template = binding->template,
		   *user = binding->basic_user;
	if (!text_made_of(header, TOKEN_BYTES, 1, 128) || header_is_for_gateway(header) ||
	    text_among_any_case(header,
				STRINGS("content-length", "accept-encoding", "space-credential")) ||
	    strncasecmp(header, "x-space-", 8) == 0)
		return invalid(err, "a secret cannot go into the header '%.100s'", header);
	if (binding->value &&
	    (json_object_size(object) != 2 || strlen(binding->value) > SECRET_VALUE_MAX ||
	     !is_printable(binding->value)))
		return invalid(err,
			       "value is a line of up to 16 KiB, and goes with header_name alone");
	const char *slot = template ? strstr(template, TEMPLATE_SLOT) : NULL;
	if (template && (user || !slot || strstr(slot + 1, TEMPLATE_SLOT) ||
			 strlen(template) > 1024 || !is_printable(template)))
		return invalid(err,
			       "value_template is a line of up to 1024 bytes with " TEMPLATE_SLOT
			       " once, and excludes basic_username");
	if (user && (strlen(user) > 1024 || strchr(user, ':') || !is_printable(user)))
		return invalid(err, "basic_username is a line of up to 1024 bytes without a colon");
	return 0;
}

static int read_placeholder(const json_t *object, struct binding *binding, struct error *err)
{
	binding->variable = json_get_text(object, "env");
	if (read_reference(object, binding, err) < 0)
		return -1;
	if (!text_made_of(binding->variable, LETTERS DIGITS "_", 1, 128) ||
	    strchr(DIGITS, *binding->variable))
		return invalid(err, "env must be a variable's name");
	/* It depends on nothing else, so running processes keep a good one whatever changes. */
	binding->placeholder = xformat("airlock-%s-placeholder", binding->variable);
	return 0;
}

static int read_bindings(const json_t *object, struct credential_rule *rule, struct error *err)
{
	const json_t *headers = json_object_get(object, "credential_header_bindings");
	const json_t *placeholders = json_object_get(object, "credential_placeholders");
	const json_t *signature = json_object_get(object, "aws_signature");
	size_t header_count = json_array_size(headers);
	size_t placeholders_end = header_count + json_array_size(placeholders);
	size_t count = placeholders_end + json_is_object(signature);
	if (!count && rule->is_final)
		return 0;
	if (!count || count > BINDINGS_MAX)
		return invalid(err, "a rule has 1 to %d header bindings and placeholders",
			       BINDINGS_MAX);

	rule->bindings = xzalloc(count * sizeof(*rule->bindings));
	rule->binding_count = count;
	if (json_is_object(signature)) {
		rule->bindings[placeholders_end].signs_for_aws = true;
		if (read_reference(signature, &rule->bindings[placeholders_end], err) < 0)
			return -1;
	}
	for (size_t i = header_count; i < placeholders_end; i++)
		if (read_placeholder(json_array_get(placeholders, i - header_count),
				     &rule->bindings[i], err) < 0)
			return -1;
	for (size_t i = 0; i < header_count; i++) {
		if (read_header_binding(json_array_get(headers, i), &rule->bindings[i], err) < 0)
			return -1;
		for (size_t earlier = 0; earlier < i; earlier++)
			if (strcasecmp(rule->bindings[earlier].header, rule->bindings[i].header) ==
			    0)
				return invalid(err, "%s is bound twice", rule->bindings[i].header);
	}
	return 0;
}

static int read_destination(const json_t *object, struct credential_rule *rule, struct error *err)
{
	const char *exact = json_get_text(object, "exact_host");
	const char *wildcard = json_get_text(object, "wildcard_host");
	int64_t port = json_get_int(object, "port");
	rule->port = port ? (uint16_t)port : 443;
	rule->path_prefix = json_get_text(object, "path_prefix");
	if (!exact == !wildcard)
		return error_set(err, ERR_WRONG_SHAPE, "give either exact_host or wildcard_host");
	if (pattern_parse(exact ? exact : wildcard, rule->host, err) < 0)
		return -1;
	if (!wildcard == (*rule->host == '*'))
		return invalid(err, "a wildcard_host starts with *. and an exact_host does not");

	const char *prefix = rule->path_prefix;
	if (prefix && (!path_prefix_is_valid(prefix) || strchr(prefix, '%')))
		return invalid(err, "path_prefix starts with /, has up to 2048 bytes, and has no "
				    "dot segment, //, \\, ?, # or %%");
	return 0;
}

static int read_rule(const json_t *object, struct credential_rule *rule, struct error *err)
{
	json_t *listed = json_object_get(object, "supported_http_methods");
	rule->id = json_get_text(object, "rule_id");
	rule->is_final = json_get_bool(object, "final");
	rule->is_exclusive = json_get_bool(object, "exclusive");
	rule->methods = json_is_array(listed) ? listed : NULL;
	if (read_destination(json_object_get(object, "destination"), rule, err) < 0)
		return error_wrap(err, "destination");

	size_t methods = json_array_size(rule->methods);
	bool good = !rule->methods || (methods && methods <= RULE_METHODS_MAX);
	for (size_t i = 0; good && i < methods; i++)
		good = method_is_valid(json_string_value(json_array_get(rule->methods, i)));
	if (!good)
		return invalid(err, "supported_http_methods lists 1 to 32 methods, in upper case");
	return read_bindings(object, rule, err);
}

int credential_rules_parse(const json_t *array, struct credential_rules *rules, struct error *err)
{
	size_t count = json_array_size(array);

	*rules = (struct credential_rules){ count ? xzalloc(count * sizeof(*rules->items)) : NULL,
					    count };
	for (size_t i = 0; i < count; i++)
		if (read_rule(json_array_get(array, i), &rules->items[i], err) < 0)
			return error_wrap(err, "network_credential_rules[%zu]", i);
	return 0;
}

void credential_rules_clear(struct credential_rules *rules)
{
	FOREACH_RULE(rule, rules) {
		for (size_t i = 0; i < rule->binding_count; i++)
			free(rule->bindings[i].placeholder);
		free(rule->bindings);
	}
	free(rules->items);
	*rules = (struct credential_rules){ 0 };
}

static bool covers_method(const struct credential_rule *rule, const char *method)
{
	for (size_t i = 0; i < json_array_size(rule->methods); i++)
		if (text_equal(json_string_value(json_array_get(rule->methods, i)), method))
			return true;
	return !rule->methods;
}

static bool covers_path(const char *prefix, const char *path)
{
	return !prefix || (path_is_under(path, prefix) && path_is_plain(path));
}

bool credential_rule_covers(const struct credential_rule *rule, const struct request_line *request)
{
	return rule->port == request->port && pattern_matches(rule->host, request->host) &&
	       covers_method(rule, request->method) &&
	       covers_path(rule->path_prefix, request->path);
}

bool credential_rules_name_host(const struct credential_rules *rules, const char *host)
{
	FOREACH_RULE(rule, rules)
		if (pattern_matches(rule->host, host))
			return true;
	return false;
}

bool credential_rules_guard_host(const struct credential_rules *rules, const char *host)
{
	FOREACH_RULE(rule, rules) {
		if (!pattern_matches(rule->host, host))
			continue;
		FOREACH_BINDING(binding, rule)
			if (binding_is_credential(binding))
				return true;
	}
	return false;
}

static const struct credential_rule *find_rule(const struct credential_rules *rules,
					       const struct request_line *request,
					       bool (*fits)(const struct binding *, const char *),
					       const char *name)
{
	FOREACH_RULE(rule, rules) {
		if (!credential_rule_covers(rule, request))
			continue;
		FOREACH_BINDING(binding, rule)
			if (fits(binding, name))
				return rule;
		if (rule->is_final)
			break;
	}
	return NULL;
}

static bool binds_secret(const struct binding *binding, const char *secret)
{
	return !binding->value && text_equal(binding->secret, secret);
}

static bool binds_header(const struct binding *binding, const char *header)
{
	return binding->header && strcasecmp(binding->header, header) == 0;
}

const struct credential_rule *credential_rule_for_secret(const struct credential_rules *rules,
							 const struct request_line *request,
							 const char *secret)
{
	return find_rule(rules, request, binds_secret, secret);
}

const struct credential_rule *credential_rule_for_header(const struct credential_rules *rules,
							 const struct request_line *request,
							 const char *header)
{
	return find_rule(rules, request, binds_header, header);
}

bool secret_text_is_clean(const char *text)
{
	for (const char *at = text; *at; at++) {
		bool is_at_an_end = at == text || !at[1];
		if ((uint8_t)*at < ' ' || *at == 0x7f || (*at == ' ' && is_at_an_end))
			return false;
	}
	return true;
}

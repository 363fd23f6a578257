#include "cli/requests/policy_warnings.h"

#include "base/file.h"
#include "command/print.h"
#include "policy/verdict.h"

#define HTTPS_PORT 443

/* Formats HOST[:PORT] for the user to paste, in quotes if a shell would expand it. */
static struct path flag_value(const char *prefix, const char *host, int port)
{
	const char *quote = *host == '*' ? "'" : "";
	if (port == HTTPS_PORT)
		return path_of("%s%s%s%s", quote, prefix, host, quote);
	return path_of("%s%s%s:%d%s", quote, prefix, host, port, quote);
}

/* A wildcard pattern is judged by one name that it matches. */
static struct destination destination_of(const char *pattern, uint16_t port)
{
	struct destination to = { .port = port, .carriage = CARRY_HTTP };
	const char *suffix = text_after(pattern, "*");
	text_print(to.name, "%s%s", suffix ? "a" : "", suffix ? suffix : pattern);
	return to;
}

static bool allows(const struct policy *policy, const struct destination *to)
{
	struct verdict verdict = { 0 };
	return policy_judge(policy, to, &verdict, &(struct error){ 0 }) == 0 && verdict.by_name;
}

static bool allows_some_host(const struct policy *policy, const struct credential_rule *rule)
{
	struct destination to = destination_of(rule->host, rule->port);
	if (allows(policy, &to))
		return true;
	FOREACH_SELECTOR(selector, &policy->allow) {
		if (!selector->pattern)
			continue;
		to = destination_of(selector->pattern, rule->port);
		if (pattern_matches(rule->host, to.name) && allows(policy, &to))
			return true;
	}
	return false;
}

void warn_of_unreachable_secrets(json_t *own)
{
	/* Only the server knows what a profile allows. It also explains an invalid policy. */
	if (json_array_size(json_object_get(own, "profiles")))
		return;
	json_auto_t *source = json_pack("{sO}", "policy", own);
	owned(policy) policy = policy_parse(source, &(struct error){ 0 });
	if (!policy || policy->asks)
		return;
	FOREACH_RULE(rule, &policy->credentials) {
		if (!rule->binding_count || allows_some_host(policy, rule))
			continue;
		const char *secret = rule->bindings[0].secret;
		const char *what = secret[0] ? secret : rule->bindings[0].header;
		struct path target = flag_value("", rule->host, rule->port);
		struct destination to = destination_of(rule->host, rule->port);
		if (policy_denies_name(policy, to.name, to.port))
			print_warning("%s is for %s, which this policy denies", what, target.text);
		else
			print_warning(
				"%s is for %s, which this policy does not allow; add --allow %s",
				what, target.text, target.text);
	}
}

static void add_uses(const json_t *rule, json_t *uses)
{
	const json_t *to = json_object_get(rule, "destination");
	const char *exact = json_get_text(to, "exact_host");
	const char *host = exact ? exact : json_get_text(to, "wildcard_host");
	int port = (int)json_get_int(to, "port") ?: HTTPS_PORT;
	if (!host)
		return;
	struct path target = flag_value("", host, port);
	const json_t *signature = json_object_get(rule, "aws_signature");
	if (json_is_object(signature)) {
		const char *name = json_get_text(signature, "secret") ?: "NAME";
		struct path value = flag_value(path_of("%s@", name).text, host, port);
		json_object_set_new(uses, path_of("AWS's signature for %s", target.text).text,
				    json_sprintf("--secret %s", value.text));
	}
	size_t index;
	json_t *binding;
	json_array_foreach(json_object_get(rule, "credential_placeholders"), index, binding) {
		const char *variable = json_get_text(binding, "env");
		if (!variable)
			continue;
		struct path value = flag_value(path_of("%s@", variable).text, host, port);
		bool has_flag = text_equal(variable, json_get_text(binding, "secret"));
		struct path use = path_of("$%s for %s", variable, target.text);
		if (has_flag)
			json_object_set_new(uses, use.text,
					    json_sprintf("--secret %s", value.text));
		else
			json_object_set_new(uses, use.text, json_string("--policy FILE"));
	}
	json_array_foreach(json_object_get(rule, "credential_header_bindings"), index, binding) {
		const char *header = json_get_text(binding, "header_name");
		if (header)
			json_object_set_new(
				uses, path_of("the header %s for %s", header, target.text).text,
				json_string("--policy FILE"));
	}
}

/* Each use of a secret that the policy has, in words, with the flag that gives it. */
static json_t *uses_of_secrets(const json_t *policy)
{
	json_t *uses = json_object();
	json_t *rule;
	size_t index;
	json_array_foreach(json_object_get(policy, "network_credential_rules"), index, rule)
		add_uses(rule, uses);
	return uses;
}

void warn_of_dropped_secrets(const json_t *old_policy, const json_t *new_policy)
{
	json_auto_t *before = uses_of_secrets(old_policy);
	json_auto_t *after = uses_of_secrets(new_policy);
	const char *use;
	json_t *flag;
	json_object_foreach(before, use, flag)
		if (!json_object_get(after, use))
			print_warning("the new policy drops %s; to keep it, give `policy set` %s",
				      use, json_string_value(flag));
}

#include "client/policy_flags.h"

#include "base/alloc.h"
#include "client/selector_text.h"

#define RULES "network_credential_rules"

void policy_flags_clear(struct policy_flags *flags)
{
	strings_clear(&flags->allow);
	strings_clear(&flags->allow_git);
	strings_clear(&flags->allow_sandbox);
	strings_clear(&flags->deny);
	strings_clear(&flags->exempt);
	strings_clear(&flags->secrets);
	strings_clear(&flags->profiles);
}

json_t *member_or_new(json_t *object, const char *key, json_t *(*make)(void))
{
	if (!json_object_get(object, key) || json_is_null(json_object_get(object, key)))
		json_object_set_new(object, key, make());
	return json_object_get(object, key);
}

/* The server stores a sandbox's id, and beside it the name that it was given by. */
static bool is_same_neighbour(const json_t *stored, const json_t *given)
{
	const char *sandbox = json_get_text(given, "sandbox");
	if (!json_equal(json_object_get(stored, "ports"), json_object_get(given, "ports")))
		return false;
	return text_equal(json_get_text(stored, "sandbox"), sandbox) ||
	       text_equal(json_get_text(stored, "name"), sandbox);
}

static bool mean_the_same(const json_t *one, const json_t *other)
{
	if (!json_is_object(one) || !json_is_object(other))
		return json_equal(one, other);
	if (json_object_get(other, "sandbox"))
		return is_same_neighbour(one, other);
	scoped(buffer) text = { 0 }, other_text = { 0 };
	selector_to_text(one, &text);
	selector_to_text(other, &other_text);
	bool are_of_one_kind = !json_object_get(one, "git") == !json_object_get(other, "git");
	return are_of_one_kind && bytes_equal(buffer_bytes(&text), buffer_bytes(&other_text));
}

/* Changes the list `key` of `object`, for one value of a flag. */
typedef int list_change(json_t *object, const char *key, json_t *item, struct error *err);

static int add_once(json_t *object, const char *key, json_t *item, struct error *err)
{
	json_t *list = member_or_new(object, key, json_array);
	for (size_t i = 0; i < json_array_size(list); i++) {
		if (!mean_the_same(json_array_get(list, i), item))
			continue;
		/* The name may be another sandbox's by now. */
		if (json_object_get(item, "sandbox"))
			json_array_set(list, i, item);
		return 0;
	}
	json_array_append(list, item);
	return 0;
}

static int remove_all(json_t *object, const char *key, json_t *item, struct error *err)
{
	json_t *list = json_object_get(object, key);
	size_t count = json_array_size(list);
	for (size_t i = count; i-- > 0;)
		if (mean_the_same(json_array_get(list, i), item))
			json_array_remove(list, i);
	if (json_array_size(list) < count)
		return 0;
	scoped(buffer) text = { 0 }, present = { 0 };
	selector_to_text(item, &text);
	selectors_to_text(list, &present);
	return error_set(err, ERR_NOT_FOUND, "the policy's list %s has no '%s'; it has %s", key,
			 json_string_value(item) ?: buffer_text(&text), buffer_text(&present));
}

static json_t *profile_from_text(const char *text, struct error *err)
{
	return json_text(text);
}

static int change_lists(const struct policy_flags *flags, json_t *policy, list_change *change,
			struct error *err)
{
	json_t *egress = member_or_new(policy, "egress", json_object);
	const struct {
		const struct strings *texts;
		json_t *(*read)(const char *text, struct error *);
		json_t *object;
		const char *key;
	} lists[] = {
		{ &flags->allow, selector_from_text, egress, "allow" },
		{ &flags->allow_git, git_selector_from_text, egress, "allow" },
		{ &flags->allow_sandbox, neighbour_selector_from_text, egress, "allow" },
		{ &flags->deny, selector_from_text, egress, "deny" },
		{ &flags->exempt, selector_from_text, policy, "tls_interception_exemptions" },
		{ &flags->profiles, profile_from_text, policy, "profiles" },
	};
	FOREACH(list, lists) {
		for (size_t i = 0; i < list->texts->count; i++) {
			json_auto_t *item = list->read(list->texts->items[i], err);
			if (!item || change(list->object, list->key, item, err) < 0)
				return -1;
		}
	}
	return 0;
}

/* What was typed may be the secret itself, by mistake, so the error does not repeat it. */
int read_secret_flag(const char *text, struct secret_flag *flag, struct error *err)
{
	const char *at = strchr(text, '@');
	json_auto_t *selector = at && !strpbrk(at, " /") ? selector_from_text(at + 1, err) : NULL;
	const char *exact = json_get_text(selector, "domain");
	const char *host = exact ? exact : json_get_text(selector, "wildcard_domain");
	const json_t *ports = json_object_get(selector, "ports");
	if (!host || json_array_size(ports) > 1 ||
	    !text_print(flag->name, "%.*s", (int)(at - text), text) ||
	    !text_made_of(flag->name, LETTERS DIGITS "_", 1, SIZE_MAX))
		return error_set(
			err, ERR_INVALID,
			"--secret takes a variable's name and a host, as in TOKEN@api.example.com");
	text_copy(flag->host, host);
	flag->port = ports ? (int)json_integer_value(json_array_get(ports, 0)) : 443;
	return 0;
}

static json_t *rule_of_secret_flag(const char *text, struct error *err)
{
	struct secret_flag flag;
	if (read_secret_flag(text, &flag, err) < 0)
		return NULL;
	return json_pack("{ss s{ss si} s[{ss ss}]}", "rule_id", flag.name, "destination",
			 *flag.host == '*' ? "wildcard_host" : "exact_host", flag.host, "port",
			 flag.port, "credential_placeholders", "env", flag.name, "secret",
			 flag.name);
}

static bool agree_on(const json_t *one, const json_t *other, const char *key)
{
	return json_equal(json_object_get(one, key), json_object_get(other, key));
}

/* Returns the index of the rule that the same flag has made, or else the count of the rules. */
static size_t find_secret_rule(const json_t *rules, const json_t *rule)
{
	size_t index;
	json_t *each;
	json_array_foreach(rules, index, each)
		if (agree_on(each, rule, "rule_id") && agree_on(each, rule, "destination"))
			break;
	return index;
}

static void make_signing_rule(json_t *rule)
{
	json_object_del(rule, "credential_placeholders");
	json_object_set_new(rule, "aws_signature",
			    json_pack("{sO}", "secret", json_object_get(rule, "rule_id")));
}

static int add_secret_rule(const struct policy_flags *flags, const char *text, json_t *policy,
			   struct error *err)
{
	json_auto_t *rule = rule_of_secret_flag(text, err);
	if (!rule)
		return -1;
	bool signs = flags->aws_secrets && strings_contain(flags->aws_secrets, text);
	if (signs)
		make_signing_rule(rule);
	json_t *rules = member_or_new(policy, RULES, json_array);
	size_t index = find_secret_rule(rules, rule);
	if (!agree_on(json_array_get(rules, index), rule,
		      signs ? "aws_signature" : "credential_placeholders")) {
		index = json_array_size(rules);
		json_array_append(rules, rule);
	}
	if (flags->exclusive)
		json_object_set_new(json_array_get(rules, index), "exclusive", json_true());
	return 0;
}

static int remove_secret_rule(const char *text, json_t *policy, struct error *err)
{
	json_auto_t *rule = rule_of_secret_flag(text, err);
	if (!rule)
		return -1;
	json_t *rules = json_object_get(policy, RULES);
	if (json_array_remove(rules, find_secret_rule(rules, rule)) < 0)
		return error_set(err, ERR_NOT_FOUND, "the policy has no rule of --secret %s", text);
	return 0;
}

static void set_default_action(json_t *policy, const char *action)
{
	json_t *egress = member_or_new(policy, "egress", json_object);
	json_object_set_new(egress, "default_action", json_string(action));
}

int policy_flags_apply(const struct policy_flags *flags, json_t *policy, struct error *err)
{
	if (flags->exclusive && !flags->secrets.count)
		return error_set(err, ERR_INVALID, "--exclusive goes with --secret");
	if (flags->internet && flags->ask)
		return error_set(err, ERR_INVALID,
				 "--internet leaves nothing for --ask to ask about");
	if (flags->internet)
		set_default_action(policy, "allow");
	if (flags->ask)
		set_default_action(policy, "ask");
	for (size_t i = 0; i < flags->secrets.count; i++)
		if (add_secret_rule(flags, flags->secrets.items[i], policy, err) < 0)
			return -1;
	return change_lists(flags, policy, add_once, err);
}

int policy_flags_remove(const struct policy_flags *flags, json_t *policy, struct error *err)
{
	if (flags->internet || flags->ask)
		set_default_action(policy, "deny");
	for (size_t i = 0; i < flags->secrets.count; i++)
		if (remove_secret_rule(flags->secrets.items[i], policy, err) < 0)
			return -1;
	return change_lists(flags, policy, remove_all, err);
}

bool policy_flags_given(const struct policy_flags *flags)
{
	if (flags->file || flags->internet || flags->ask || flags->exclusive)
		return true;
	return flags->allow.count || flags->allow_git.count || flags->allow_sandbox.count ||
	       flags->deny.count || flags->exempt.count || flags->secrets.count ||
	       flags->profiles.count;
}

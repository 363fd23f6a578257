/* policy get, set, allow, deny, remove, suggest and reset. */
#include "cli/requests/policy.h"
#include "base/file.h"
#include "cli/commands/commands.h"
#include "cli/requests/audit.h"
#include "cli/requests/connect.h"
#include "cli/requests/policy_warnings.h"
#include "cli/requests/stored_policy.h"
#include "client/policy_suggestion.h"
#include "client/selector_text.h"
#include "command/flags.h"
#include "command/print.h"

static void stored_policy_clear(struct stored_policy *target)
{
	json_decref(target->policy);
	client_free(target->client);
}

static int target_open(const char *sandbox, struct stored_policy *target, struct error *err)
{
	target->client = connect_to_sandbox(sandbox, &target->id, err);
	return target->client ? 0 : -1;
}

/* Returns the exit status. */
static int enforce_and_print(struct stored_policy *target, bool json)
{
	struct error err;
	if (stored_policy_write(target, &err) < 0 || stored_policy_read(target, &err) < 0)
		return fail(&err, 1);
	if (json)
		print_json(target->policy);
	else
		print_line(target->id.text);
	return 0;
}

static int replace_and_print(struct stored_policy *target, bool json)
{
	struct error err;
	struct path route = path_of("/v1/sandboxes/%s/network-policy", target->id.text);
	json_auto_t *before = NULL;
	if (client_get(target->client, route.text, &before, &err) < 0)
		return fail(&err, 1);
	int status = enforce_and_print(target, json);
	if (status == 0)
		warn_of_dropped_secrets(before, target->policy);
	return status;
}

int policy_get_main(char **argv)
{
	bool json = true;
	const struct usage usage = {
		.synopsis = "policy get SANDBOX",
		.about = "Prints a sandbox's network policy, as JSON.",
		.tables = { JSON_FLAG(json) },
		.min_operands = 1,
		.max_operands = 1,
	};
	flags_parse(&usage, argv);

	scoped(stored_policy) target = { 0 };
	struct error err;
	if (target_open(argv[0], &target, &err) < 0 || stored_policy_read(&target, &err) < 0)
		return fail(&err, 1);
	print_json(target.policy);
	return 0;
}

int policy_set_main(char **argv)
{
	scoped(policy_flags) flags = { 0 };
	bool json = false;
	const struct usage usage = {
		.synopsis = "policy set [FLAG...] SANDBOX",
		.about = "Replaces a sandbox's network policy, and returns once it is "
			 "enforced.\nWithout a flag, the sandbox reaches nothing.",
		.tables = { POLICY_FLAGS(flags), JSON_FLAG(json) },
		.min_operands = 1,
		.max_operands = 1,
	};
	flags_parse(&usage, argv);

	scoped(stored_policy) target = { 0 };
	struct error err;
	if (target_open(argv[0], &target, &err) < 0 ||
	    policy_from_flags(target.client, &flags, &target.policy, &err) < 0 ||
	    policy_store_secrets(target.client, &flags, target.id.text, &err) < 0)
		return fail(&err, 1);
	if (!target.policy)
		target.policy = json_object();
	return replace_and_print(&target, json);
}

static int add_to_policy(const char *sandbox, const struct policy_flags *flags, bool json)
{
	scoped(stored_policy) target = { 0 };
	struct error err;
	if (target_open(sandbox, &target, &err) < 0 || stored_policy_read(&target, &err) < 0)
		return fail(&err, 1);
	if (stored_policy_add(&target, flags, &err) < 0)
		return fail(&err, 1);
	return enforce_and_print(&target, json);
}

int policy_allow_main(char **argv)
{
	scoped(policy_flags) flags = { 0 };
	bool json = false;
	const struct usage usage = {
		.synopsis = "policy allow [FLAG...] SANDBOX [RULE...]",
		.about =
			"Adds to a sandbox's policy, and keeps the rest. A RULE is as for --allow.",
		.tables = { FLAGS(POLICY_RULE_ROWS(flags), POLICY_EXCLUSIVE_ROW(flags)),
			    JSON_FLAG(json) },
		.min_operands = 1,
		.max_operands = UNLIMITED,
	};
	flags_parse(&usage, argv);
	strings_add_all(&flags.allow, (const char *const *)argv + 1);
	if (!policy_flags_given(&flags))
		exit_with_usage(&usage, "give a rule or a flag that says what to add");
	return add_to_policy(argv[0], &flags, json);
}

int policy_deny_main(char **argv)
{
	scoped(policy_flags) flags = { 0 };
	bool json = false;
	const struct usage usage = {
		.synopsis = "policy deny [FLAG...] SANDBOX RULE...",
		.about = "Adds deny rules to a sandbox's policy, and keeps the rest.\nA RULE is "
			 "[METHOD,... ]HOST[:PORT,...][/PATH].",
		.tables = { JSON_FLAG(json) },
		.min_operands = 2,
		.max_operands = UNLIMITED,
	};
	flags_parse(&usage, argv);
	strings_add_all(&flags.deny, (const char *const *)argv + 1);
	return add_to_policy(argv[0], &flags, json);
}

/* Returns the policy without that rule, or NULL if it has none such. */
static json_t *without_rule(const json_t *policy, const struct policy_flags *rule,
			    struct error *err)
{
	json_auto_t *rest = json_deep_copy(policy);
	if (policy_flags_remove(rule, rest, err) < 0)
		return NULL;
	return json_incref(rest);
}

/* Taking a deny rule for an allow rule would open what was to be closed. */
static int remove_from_either_list(struct stored_policy *target, char *rule, struct error *err)
{
	const struct strings one = { (char *[]){ rule, NULL }, 1 };
	json_auto_t *less_allowed =
		without_rule(target->policy, &(struct policy_flags){ .allow = one }, err);
	json_auto_t *less_denied =
		without_rule(target->policy, &(struct policy_flags){ .deny = one }, err);
	if (less_allowed && less_denied)
		return error_set(err, ERR_INVALID,
				 "'%s' is both allowed and denied; give it to --allow or --deny",
				 rule);
	if (less_allowed || less_denied) {
		json_replace(&target->policy, less_allowed ?: less_denied);
		return 0;
	}
	if (err->kind != ERR_NOT_FOUND)
		return -1;
	const json_t *egress = json_object_get(target->policy, "egress");
	scoped(buffer) allowed = { 0 }, denied = { 0 };
	selectors_to_text(json_object_get(egress, "allow"), &allowed);
	selectors_to_text(json_object_get(egress, "deny"), &denied);
	return error_set(
		err, ERR_NOT_FOUND,
		"the policy neither allows nor denies exactly '%s'; it allows %s, and denies %s",
		rule, buffer_text(&allowed), buffer_text(&denied));
}

int policy_remove_main(char **argv)
{
	scoped(policy_flags) flags = { 0 };
	bool json = false;
	const struct usage usage = {
		.synopsis = "policy remove [FLAG...] SANDBOX [RULE...]",
		.about = "Takes allow or deny rules out of a sandbox's policy, and keeps the "
			 "rest.\nA "
			 "flag takes out what it would add to a new policy.",
		.tables = { FLAGS(POLICY_RULE_ROWS(flags)), JSON_FLAG(json) },
		.min_operands = 1,
		.max_operands = UNLIMITED,
	};
	flags_parse(&usage, argv);
	if (!argv[1] && !policy_flags_given(&flags))
		exit_with_usage(&usage, "give a rule or a flag that says what to remove");

	scoped(stored_policy) target = { 0 };
	struct error err;
	if (target_open(argv[0], &target, &err) < 0 || stored_policy_read(&target, &err) < 0)
		return fail(&err, 1);
	if (policy_flags_remove(&flags, target.policy, &err) < 0)
		return fail(&err, 1);
	for (char **rule = argv + 1; *rule; rule++)
		if (remove_from_either_list(&target, *rule, &err) < 0)
			return fail(&err, 1);
	return enforce_and_print(&target, json);
}

static json_t *suggest(const char *sandbox, struct strings *warnings, struct error *err)
{
	scoped(stored_policy) target = { connect_to_server(err) };
	scoped(buffer) route = { 0 };
	buffer_add_text(&route, "/v1/audit?");
	if (!target.client ||
	    audit_select_sandbox(target.client, sandbox, &route, &target.id, err) < 0)
		return NULL;
	if (target.id.text[0] && stored_policy_read(&target, err) < 0 && err->kind != ERR_NOT_FOUND)
		return NULL;
	buffer_add_text(&route, "decision=allow");
	json_auto_t *records = NULL;
	if (client_list(target.client, buffer_text(&route), &records, err) < 0)
		return NULL;
	return policy_suggest(records, target.policy, warnings);
}

int policy_suggest_main(char **argv)
{
	bool json = true;
	const struct usage usage = {
		.synopsis = "policy suggest SANDBOX",
		.about = "Prints the narrowest policy that covers what a sandbox has done, for "
			 "--policy.\nSANDBOX may have been deleted.",
		.tables = { JSON_FLAG(json) },
		.min_operands = 1,
		.max_operands = 1,
	};
	flags_parse(&usage, argv);

	scoped(strings) warnings = { 0 };
	struct error err;
	json_auto_t *policy = suggest(argv[0], &warnings, &err);
	if (!policy)
		return fail(&err, 1);
	for (size_t i = 0; i < warnings.count; i++)
		print_warning("%s", warnings.items[i]);
	print_json(policy);
	return 0;
}

int policy_reset_main(char **argv)
{
	bool json = false;
	const struct usage usage = {
		.synopsis = "policy reset [FLAG...] SANDBOX",
		.about = "Gives a sandbox the network policy that its template has now.",
		.tables = { JSON_FLAG(json) },
		.min_operands = 1,
		.max_operands = 1,
	};
	flags_parse(&usage, argv);

	scoped(stored_policy) target = { 0 };
	struct error err;
	if (target_open(argv[0], &target, &err) < 0)
		return fail(&err, 1);
	return replace_and_print(&target, json);
}

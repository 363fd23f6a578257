#include "cli/policy.h"

#include "base/file.h"
#include "cli/body.h"
#include "cli/commands.h"
#include "cli/connect.h"
#include "cli/policy_warnings.h"
#include "cli/secrets.h"
#include "command/print.h"

static int check_secret_exists(struct client *client, const char *text, struct error *err)
{
	struct secret_flag flag;
	json_auto_t *stored = NULL;
	if (read_secret_flag(text, &flag, err) < 0 ||
	    (!own_variable(flag.name) && secrets_named(client, flag.name, &stored, err) < 0))
		return -1;
	if (own_variable(flag.name) || json_array_size(stored))
		return 0;
	return error_set(err, ERR_INVALID,
			 "--secret: $%s is not set here, and no stored secret has that name",
			 flag.name);
}

int policy_from_flags(struct client *client, const struct policy_flags *flags, json_t **policy,
		      struct error *err)
{
	if (!policy_flags_given(flags))
		return 0;
	for (size_t i = 0; i < flags->secrets.count; i++)
		if (check_secret_exists(client, flags->secrets.items[i], err) < 0)
			return -1;
	*policy = flags->file
			  ? json_read_file(
				    text_equal(flags->file, "-") ? "/dev/stdin" : flags->file, err)
			  : json_object();
	if (*policy && !json_is_object(*policy))
		return error_set(err, ERR_INVALID, "%s must hold a JSON object", flags->file);
	if (!*policy || policy_flags_apply(flags, *policy, err) < 0)
		return -1;
	warn_of_unreachable_secrets(*policy);
	return 0;
}

json_t *policy_own_secrets(const struct policy_flags *flags, struct error *err)
{
	json_auto_t *secrets = json_object();
	for (size_t i = 0; i < flags->secrets.count; i++) {
		struct secret_flag flag;
		if (read_secret_flag(flags->secrets.items[i], &flag, err) < 0)
			return NULL;
		if (!own_variable(flag.name))
			continue;
		json_t *secret = member_or_new(secrets, flag.name, json_object);
		json_array_append_new(member_or_new(secret, "hosts", json_array),
				      json_string(flag.host));
		if (set_text(secret, "value", own_variable(flag.name), err) < 0)
			return NULL;
	}
	return json_incref(secrets);
}

int policy_store_secrets(struct client *client, const struct policy_flags *flags,
			 const char *sandbox_id, struct error *err)
{
	json_auto_t *secrets = policy_own_secrets(flags, err),
		    *scope = json_pack("{ss}", "sandbox_id", sandbox_id);
	if (!secrets)
		return -1;
	const char *name;
	json_t *secret;
	json_object_foreach(secrets, name, secret) {
		json_auto_t *settings =
			json_pack("{sO}", "hosts", json_object_get(secret, "hosts"));
		json_auto_t *stored =
			secret_store(client, name, scope, own_variable(name), settings, err);
		if (!stored)
			return error_wrap(err, "store $%s", name);
	}
	return 0;
}

struct target {
	struct client *client;
	struct id id;
	json_t *policy;
	char tag[80];
};

static void target_clear(struct target *target)
{
	json_decref(target->policy);
	client_free(target->client);
}

static int target_open(const char *sandbox, struct target *target, struct error *err)
{
	target->client = connect_to_sandbox(sandbox, &target->id, err);
	return target->client ? 0 : -1;
}

static int read_policy(struct target *target, struct error *err)
{
	struct path path = path_of("/v1/sandboxes/%s/network-policy", target->id.text);
	scoped(client_response) response = { 0 };
	json_decref(take(target->policy));
	if (client_open(target->client, &(struct client_request){ "GET", path.text }, &response,
			err) < 0)
		return -1;
	const char *tag = h1_get(&response.head, "ETag");
	text_copy(target->tag, tag ? tag : "");
	return client_read_json(&response, &target->policy, err);
}

/* No policy means the template's. Returns the exit status. */
static int enforce_and_print(struct target *target, bool json)
{
	struct path path = path_of("/v1/sandboxes/%s", target->id.text);
	json_auto_t *body = json_pack("{s{ss sO*}}", "network_policy", "mode",
				      target->policy ? "set" : "inherit_template_default", "policy",
				      target->policy);
	struct client_request request = { "PATCH", path.text, body,
					  .if_match = target->tag[0] ? target->tag : NULL };
	struct error err;
	json_auto_t *before = NULL;
	struct path of_policy = path_of("%s/network-policy", path.text);
	if (client_call(target->client, &(struct client_request){ "GET", of_policy.text }, &before,
			&err) < 0 ||
	    client_operate(target->client, &request, &(struct id){ 0 }, &err) < 0 ||
	    read_policy(target, &err) < 0)
		return fail(&err, 1);
	warn_of_dropped_secrets(before, target->policy);
	if (json)
		print_json(target->policy);
	else
		print_line(target->id.text);
	return 0;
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

	scoped(target) target = { 0 };
	struct error err;
	if (target_open(argv[0], &target, &err) < 0 || read_policy(&target, &err) < 0)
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

	scoped(target) target = { 0 };
	struct error err;
	if (target_open(argv[0], &target, &err) < 0 ||
	    policy_from_flags(target.client, &flags, &target.policy, &err) < 0 ||
	    policy_store_secrets(target.client, &flags, target.id.text, &err) < 0)
		return fail(&err, 1);
	if (!target.policy)
		target.policy = json_object();
	return enforce_and_print(&target, json);
}

int policy_allow_main(char **argv)
{
	bool json = false;
	const struct usage usage = {
		.synopsis = "policy allow [FLAG...] SANDBOX HOST[:PORT,...]...",
		.about = "Adds names, *.names, addresses or CIDRs to what a sandbox may reach.",
		.tables = { JSON_FLAG(json) },
		.min_operands = 2,
		.max_operands = UNLIMITED,
	};
	flags_parse(&usage, argv);

	scoped(policy_flags) flags = { 0 };
	scoped(target) target = { 0 };
	struct error err;
	strings_add_all(&flags.allow, (const char *const *)argv + 1);
	if (target_open(argv[0], &target, &err) < 0 || read_policy(&target, &err) < 0 ||
	    policy_flags_apply(&flags, target.policy, &err) < 0)
		return fail(&err, 1);
	return enforce_and_print(&target, json);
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

	scoped(target) target = { 0 };
	struct error err;
	if (target_open(argv[0], &target, &err) < 0)
		return fail(&err, 1);
	return enforce_and_print(&target, json);
}

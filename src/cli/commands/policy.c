/* policy get, set, allow and reset. */
#include "cli/requests/policy.h"
#include "base/file.h"
#include "cli/commands/commands.h"
#include "cli/requests/connect.h"
#include "cli/requests/policy_warnings.h"
#include "command/flags.h"
#include "command/print.h"

/* The sandbox whose policy a command reads or changes. */
struct target {
	struct client *client;
	struct id id;
	json_t *policy;
	char etag[80];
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
	struct client_request request = { "GET", path.text };
	if (client_open(target->client, &request, &response, err) < 0)
		return -1;
	const char *etag = h1_get(&response.head, "ETag");
	text_copy(target->etag, etag ? etag : "");
	return client_read_json(&response, &target->policy, err);
}

/* A NULL policy stands for the template's. The ETag makes a concurrent change fail this one. */
static int write_policy(const struct target *target, struct error *err)
{
	struct path route = path_of("/v1/sandboxes/%s", target->id.text);
	const char *mode = target->policy ? "set" : "inherit_template_default";
	json_auto_t *body =
		json_pack("{s{ss sO*}}", "network_policy", "mode", mode, "policy", target->policy);
	struct client_request request = { "PATCH", route.text, body,
					  .if_match = target->etag[0] ? target->etag : NULL };
	return client_operate(target->client, &request, &(struct id){ 0 }, err);
}

/* Returns the exit status. */
static int enforce_and_print(struct target *target, bool json)
{
	struct error err;
	struct path route = path_of("/v1/sandboxes/%s/network-policy", target->id.text);
	json_auto_t *before = NULL;
	if (client_get(target->client, route.text, &before, &err) < 0 ||
	    write_policy(target, &err) < 0 || read_policy(target, &err) < 0)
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

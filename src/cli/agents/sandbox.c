#include "cli/agents/sandbox.h"

#include <stdio.h>
#include <sys/utsname.h>

#include "cli/agents/template.h"
#include "cli/repo/pull.h"
#include "cli/requests/secrets.h"
#include "cli/requests/stored_policy.h"
#include "command/print.h"

#define AGENT_LABEL "airlock.agent"
#define CHECKOUT_LABEL "airlock.checkout"
#define NAMES_TRIED 1000

static const struct size_flags usual_size = { .vcpu = 2, .memory_mib = 4096, .disk_mib = 20480 };

/* Tells this user's checkout on this machine from any other, without showing its path. */
static struct digest digest_of_checkout(const struct checkout *checkout)
{
	struct utsname host = { 0 };
	uname(&host);
	scoped(buffer) text = { 0 };
	buffer_printf(&text, "%u %s %s", getuid(), host.nodename, checkout->top);
	return digest_of(buffer_bytes(&text));
}

static void add_key(struct policy_flags *policy, const char *variable, const char *host)
{
	strings_add(&policy->allow, "%s:443", host);
	strings_add(&policy->secrets, "%s@%s", variable, host);
}

static void add_own_keys(const struct agent *agent, struct policy_flags *policy)
{
	const char *variable;
	json_t *host;
	json_object_foreach(agent->keys, variable, host)
		if (own_variable(variable))
			add_key(policy, variable, json_string_value(host));
}

/* A secret that belongs to one sandbox is of no use to another. */
static bool has_shared_secret(const json_t *secrets)
{
	for (size_t i = 0; i < json_array_size(secrets); i++)
		if (!json_get_text(json_object_get(json_array_get(secrets, i), "scope"),
				   "sandbox_id"))
			return true;
	return false;
}

static int add_stored_keys(struct client *client, const struct agent *agent,
			   struct policy_flags *policy, struct error *err)
{
	scoped(buffer) names = { 0 };
	const char *variable;
	json_t *host;
	json_object_foreach(agent->keys, variable, host) {
		json_auto_t *stored = NULL;
		if (secrets_named(client, variable, &stored, err) < 0)
			return -1;
		if (has_shared_secret(stored))
			add_key(policy, variable, json_string_value(host));
		buffer_printf(&names, "%s$%s", names.len ? " or " : "", variable);
	}
	if (policy->secrets.count || !names.len)
		return 0;
	return error_set(err, ERR_INVALID,
			 "%s needs a key: set %s, or store a secret of that name. The sandbox gets "
			 "only a placeholder",
			 agent->about, buffer_text(&names));
}

/* One of the agent's deny rules would win over that, and so is left out. */
static bool user_allows(const struct policy_flags *given, const char *host)
{
	return given->internet || strings_contain(&given->allow, host);
}

/* The agent's own keys are exclusive. The user's flags add to this policy, and say for themselves
 * whether their secrets are. */
static int add_agent_rules(const struct agent_sandbox *sandbox, struct policy_flags *rules,
			   struct error *err)
{
	const struct agent *agent = sandbox->agent;
	add_own_keys(agent, rules);
	if (!rules->secrets.count && add_stored_keys(sandbox->client, agent, rules, err) < 0)
		return -1;
	rules->exclusive = rules->secrets.count > 0;
	for (size_t i = 0; i < agent->allow.count; i++)
		strings_add(&rules->allow, "%s", agent->allow.items[i]);
	for (size_t i = 0; i < agent->deny.count; i++)
		if (!user_allows(&sandbox->flags->policy, agent->deny.items[i]))
			strings_add(&rules->deny, "%s", agent->deny.items[i]);
	return 0;
}

/* Finds the newest sandbox of this agent and checkout. Forks have the same labels, but a parent. */
static int find_earlier(const struct agent_sandbox *sandbox, const struct checkout *checkout,
			json_t **found, struct error *err)
{
	scoped(buffer) route = { 0 };
	buffer_add_text(&route, "/v1/sandboxes");
	route_add_filter(&route, "metadata." AGENT_LABEL, sandbox->agent->name);
	route_add_filter(&route, "metadata." CHECKOUT_LABEL, digest_of_checkout(checkout).hex);
	json_auto_t *sandboxes = NULL;
	if (client_list(sandbox->client, buffer_text(&route), &sandboxes, err) < 0)
		return -1;
	for (size_t i = 0; i < json_array_size(sandboxes) && !*found; i++) {
		json_t *each = json_array_get(sandboxes, i);
		if (!json_get_text(each, "parent_id") &&
		    !text_equal(json_get_text(each, "state"), "deleting"))
			*found = json_incref(each);
	}
	return 0;
}

/* Asking is on unless a flag turns it off, so only that flag changes it. */
static int add_flags_to(struct stored_policy *stored, const struct agent_sandbox *sandbox,
			struct error *err)
{
	struct policy_flags given = sandbox->flags->policy; /* which owns nothing */
	const struct policy_flags stop_asking = { .ask = !given.ask };
	given.ask = false;
	if (given.file)
		return error_set(err, ERR_INVALID, "--policy needs a new sandbox; add --new");
	if (!policy_flags_given(&given) && !stop_asking.ask)
		return 0;
	if (stored_policy_read(stored, err) < 0 ||
	    policy_flags_remove(&stop_asking, stored->policy, err) < 0)
		return -1;
	const struct strings *denied = &sandbox->agent->deny;
	for (size_t i = 0; i < denied->count; i++) {
		const struct policy_flags rule = { .deny = { &denied->items[i], 1 } };
		if (user_allows(&given, denied->items[i]))
			policy_flags_remove(&rule, stored->policy, &(struct error){ 0 });
	}
	if (stored_policy_add(stored, &given, err) < 0)
		return -1;
	return stored_policy_write(stored, err);
}

static int update_policy(const struct agent_sandbox *sandbox, struct error *err)
{
	struct stored_policy stored = { sandbox->client, sandbox->id };
	int result = add_flags_to(&stored, sandbox, err);
	json_decref(stored.policy);
	return result;
}

static void hint_at_push(const struct agent_sandbox *sandbox, const struct checkout *checkout)
{
	struct workspace workspace;
	scoped(workspace_state) state = { 0 };
	struct error ignored;
	if (workspace_open(&workspace, sandbox->client, sandbox->id.text, &ignored) < 0)
		return;
	if (workspace_read_state(&workspace, &state, &ignored) < 0)
		return;
	const struct guest_repository *top = &state.repositories[state.count - 1];
	if (!text_equal(top->sent.hex, checkout->head.hex) &&
	    !text_equal(top->head.hex, checkout->head.hex))
		fprintf(stderr,
			"airlock: your HEAD has moved since; `airlock push %s` sends it in\n",
			sandbox->name.text);
}

static int go_back(struct agent_sandbox *sandbox, const struct checkout *checkout,
		   const json_t *earlier, struct error *err)
{
	const char *id = json_get_text(earlier, "id");
	if (!id_valid(id, "sbx_"))
		return error_foreign_reply(err);
	text_copy(sandbox->id.text, id);
	sandbox->name = path_of("%s", json_get_text(earlier, "name") ?: id);
	text_make_printable(sandbox->name.text);
	fprintf(stderr, "airlock: going back to the sandbox %s; --new makes another\n",
		sandbox->name.text);

	const char *state = json_get_text(earlier, "state");
	if (text_among(state, STRINGS("stopped", "failed")) &&
	    sandbox_operate(sandbox->client, id, "start", err) < 0)
		return -1;
	if (update_policy(sandbox, err) < 0)
		return -1;
	hint_at_push(sandbox, checkout);
	scoped(policy_flags) keys = { 0 };
	add_own_keys(sandbox->agent, &keys);
	return policy_store_more_secrets(sandbox->client, &keys, id, err);
}

/* A name whose branch exists is passed over too, since that branch holds other work. */
static int is_name_free(const json_t *sandboxes, const struct checkout *checkout, const char *name,
			bool *is_free, struct error *err)
{
	struct oid tip;
	struct path ref = path_of("refs/heads/%s", pull_usual_branch(name, "-").text);
	if (git_commit_of(&checkout->git, ref.text, &tip, err) < 0)
		return -1;
	*is_free = !tip.hex[0];
	for (size_t i = 0; i < json_array_size(sandboxes); i++)
		if (text_equal(json_get_text(json_array_get(sandboxes, i), "name"), name))
			*is_free = false;
	return 0;
}

/* FOLDER-AGENT, in lower case because it is also a host's name for ssh. */
static int choose_name(struct agent_sandbox *sandbox, const struct checkout *checkout,
		       struct error *err)
{
	struct path stem = path_of("%.40s-%s", basename(checkout->top), sandbox->agent->name);
	text_make_lower(stem.text);
	for (char *at = stem.text; *at; at++)
		if (!strchr(LETTERS DIGITS "_", *at))
			*at = '-';
	const char *plain = stem.text + strspn(stem.text, "-");

	json_auto_t *sandboxes = NULL;
	if (client_list(sandbox->client, "/v1/sandboxes", &sandboxes, err) < 0)
		return -1;
	for (int number = 1; number <= NAMES_TRIED; number++) {
		sandbox->name =
			number == 1 ? path_of("%s", plain) : path_of("%s-%d", plain, number);
		bool is_free;
		if (is_name_free(sandboxes, checkout, sandbox->name.text, &is_free, err) < 0)
			return -1;
		if (is_free)
			return 0;
	}
	return error_set(err, ERR_CONFLICT, "found no free name; give one with --name");
}

static void add_agent_settings(const struct agent_sandbox *sandbox, const struct checkout *checkout)
{
	struct sandbox_flags *flags = sandbox->flags;
	strings_add(&flags->labels, AGENT_LABEL "=%s", sandbox->agent->name);
	strings_add(&flags->labels, CHECKOUT_LABEL "=%s", digest_of_checkout(checkout).hex);
	flags->size.vcpu = flags->size.vcpu ?: usual_size.vcpu;
	flags->size.memory_mib = flags->size.memory_mib ?: usual_size.memory_mib;
	flags->size.disk_mib = flags->size.disk_mib ?: usual_size.disk_mib;

	/* The user's variables come later, and so win. */
	struct strings env = { 0 };
	json_add_variables(sandbox->agent->env, &env);
	for (size_t i = 0; i < flags->env.count; i++)
		strings_add(&env, "%s", flags->env.items[i]);
	strings_clear(&flags->env);
	flags->env = env;
}

static int make_new(struct agent_sandbox *sandbox, const struct checkout *checkout,
		    struct error *err)
{
	scoped(policy_flags) rules = { 0 };
	scoped(export) export = { 0 };
	if (add_agent_rules(sandbox, &rules, err) < 0 ||
	    upload_prepare(sandbox->repo, &export, err) < 0)
		return -1;
	add_agent_settings(sandbox, checkout);
	struct sandbox_flags flags = *sandbox->flags; /* which owns nothing */
	struct path template;
	if (agent_template(sandbox->client, sandbox->agent, &flags.size, sandbox->rebuilds,
			   &template, err) < 0)
		return -1;
	if (flags.name)
		sandbox->name = path_of("%s", flags.name);
	else if (choose_name(sandbox, checkout, err) < 0)
		return -1;
	flags.name = sandbox->name.text;
	flags.template = template.text;
	flags.more_rules = &rules;
	flags.policy.ask &= !flags.policy.internet;

	fprintf(stderr, "airlock: making the sandbox %s of %s\n", flags.name, checkout->top);
	sandbox->is_new = true;
	return upload_to_new_sandbox(sandbox->client, &flags, sandbox->repo, &export, NULL,
				     &sandbox->id, err);
}

int agent_sandbox_open(struct agent_sandbox *sandbox, struct error *err)
{
	scoped(checkout) checkout = { 0 };
	if (checkout_open_named(&checkout, sandbox->repo->folder, err) < 0)
		return -1;
	json_auto_t *earlier = NULL;
	if (!sandbox->wants_new && find_earlier(sandbox, &checkout, &earlier, err) < 0)
		return -1;
	if (earlier)
		return go_back(sandbox, &checkout, earlier, err);
	return make_new(sandbox, &checkout, err);
}

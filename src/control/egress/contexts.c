#include "control/egress/contexts.h"

#include "base/alloc.h"
#include "base/log.h"
#include "policy/aws_authorization.h"

struct egress_contexts {
	struct db *db;
	struct notifier *notifier;
	const struct policies *policies;
	struct egress_context *by_sandbox;
};

void egress_context_release(struct egress_context *context)
{
	if (!context || --context->references)
		return;
	secret_cache_clear(&context->secrets);
	strings_clear(&context->unrecorded);
	policy_release(context->policy);
	free(context);
}

struct egress_contexts *egress_contexts_new(struct db *db, struct notifier *notifier,
					    const struct policies *policies)
{
	struct egress_contexts *contexts = xzalloc(sizeof(*contexts));
	*contexts = (struct egress_contexts){ db, notifier, policies };
	return contexts;
}

static struct egress_context *find(struct egress_contexts *contexts, const char *sandbox_id)
{
	struct egress_context *context;
	HASH_FIND_STR(contexts->by_sandbox, sandbox_id, context);
	return context;
}

struct egress_context *egress_contexts_find(struct egress_contexts *contexts,
					    const char *sandbox_id)
{
	struct egress_context *context = find(contexts, sandbox_id);
	if (context)
		context->references++;
	return context;
}

bool egress_contexts_hold(struct egress_contexts *contexts, const struct egress_context *context)
{
	return find(contexts, context->who.sandbox_id) == context;
}

void egress_contexts_forget(struct egress_contexts *contexts, const char *sandbox_id)
{
	struct egress_context *context = find(contexts, sandbox_id);
	if (!context)
		return;
	HASH_DEL(contexts->by_sandbox, context);
	egress_context_release(context);
}

/* A stored policy stops parsing if the operator removes a profile that it names. */
static struct policy *parse_or_deny_all(const struct policies *policies,
					const struct sandbox *sandbox)
{
	struct error err;
	struct policy *policy = policies_join(policies, sandbox->network_policy, &err);
	if (policy)
		return policy;
	log_warning("%s has no network until it gets a new policy: %s", sandbox->id, err.text);
	return policies_deny_all();
}

void egress_contexts_note(struct egress_contexts *contexts, const struct sandbox *sandbox)
{
	const struct egress_context *old = find(contexts, sandbox->id);
	json_auto_t *rules = policies_without_wording(sandbox->network_policy);
	if (old && json_equal(json_object_get(old->policy->source, "policy"), rules))
		return;

	struct egress_context *context = xzalloc(sizeof(*context));
	context->references = 1;
	context->policy = parse_or_deny_all(contexts->policies, sandbox);
	context->traffic = traffic_terms_of(sandbox);
	context->who.step = old ? old->who.step : 0;
	context->who.scope = sandbox->scope;
	text_copy(context->who.org_id, sandbox->org_id);
	text_copy(context->who.key_id, sandbox->key_id);
	text_copy(context->who.sandbox_id, sandbox->id);
	text_copy(context->who.name, sandbox->name ? sandbox->name : "");
	egress_contexts_forget(contexts, sandbox->id);
	HASH_ADD_STR(contexts->by_sandbox, who.sandbox_id, context);
}

struct egress_context *egress_contexts_get(struct egress_contexts *contexts, const char *sandbox_id,
					   struct error *err)
{
	struct egress_context *context;
	while (!(context = find(contexts, sandbox_id))) {
		scoped(sandbox) sandbox = { 0 };
		struct change_mark mark = notifier_mark(contexts->notifier, sandbox_id);
		if (sandbox_find(contexts->db, sandbox_id, &sandbox, err) < 0)
			return NULL;
		if (!change_mark_is_stale(mark))
			egress_contexts_note(contexts, &sandbox);
	}
	context->references++;
	return context;
}

void egress_contexts_wipe_secrets(struct egress_contexts *contexts)
{
	for (struct egress_context *each = contexts->by_sandbox; each; each = each->hh.next)
		if (each->references == 1)
			secret_cache_clear(&each->secrets);
}

static void add_variable(const char *name, const char *value, struct strings *env)
{
	auto_free char *variable = xformat("%s=%s", name, value);
	if (!strings_contain(env, variable))
		strings_add(env, "%s", variable);
}

static void add_placeholder(const struct binding *binding, struct strings *env)
{
	if (binding->signs_for_aws) {
		add_variable(AWS_KEY_ID_VARIABLE, AWS_KEY_ID_PLACEHOLDER, env);
		add_variable(AWS_SECRET_VARIABLE, AWS_SECRET_PLACEHOLDER, env);
	} else if (binding->variable) {
		add_variable(binding->variable, binding->placeholder, env);
	}
}

int egress_contexts_add_placeholders(struct egress_contexts *contexts, const char *sandbox_id,
				     struct strings *env, struct error *err)
{
	owned(egress_context) context = egress_contexts_get(contexts, sandbox_id, err);
	if (!context)
		return -1;
	FOREACH_RULE(rule, &context->policy->credentials)
		FOREACH_BINDING(binding, rule)
			add_placeholder(binding, env);
	return 0;
}

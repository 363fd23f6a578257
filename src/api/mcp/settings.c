#include "api/mcp/settings.h"

#include "base/alloc.h"
#include "client/mount_text.h"
#include "client/policy_flags.h"
#include "http/url.h"
#include "mcp/session.h"

#define PARAMETERS_MAX 256

static struct strings *list_for(struct policy_flags *flags, const char *name)
{
	if (text_equal(name, "allow"))
		return &flags->allow;
	if (text_equal(name, "allow_git"))
		return &flags->allow_git;
	if (text_equal(name, "allow_sandbox"))
		return &flags->allow_sandbox;
	if (text_equal(name, "deny"))
		return &flags->deny;
	if (text_equal(name, "exempt"))
		return &flags->exempt;
	if (text_equal(name, "secret"))
		return &flags->secrets;
	if (!text_equal(name, "profile"))
		return NULL;
	return &flags->profiles;
}

static int set_size(json_t *recipe, const char *name, const char *value, struct error *err)
{
	uint64_t number;
	if (!text_to_u64(value, &number) || number > INT32_MAX)
		return error_set(err, ERR_INVALID, "%s must be a number", name);
	return json_object_set_new(json_object_get(recipe, "resources"), name,
				   json_integer((json_int_t)number));
}

/* A misspelt `deny` would allow more than was meant, so what is unknown is refused. */
static int take_parameter(const char *name, const char *value, struct mcp_settings *settings,
			  struct policy_flags *flags, struct error *err)
{
	if (list_for(flags, name))
		strings_add(list_for(flags, name), "%s", value);
	else if (text_equal(name, "internet") && text_equal(value, "true"))
		flags->internet = true;
	else if (text_equal(name, "ask") && text_equal(value, "true"))
		flags->ask = true;
	else if (text_equal(name, "exclusive") && text_equal(value, "true"))
		flags->exclusive = true;
	else if (text_equal(name, "record") && text_equal(value, "true"))
		json_object_set_new(settings->recipe, name, json_true());
	else if (text_equal(name, "template"))
		json_object_set_new(settings->recipe, name, json_text(value));
	else if (text_equal(name, "session") && !settings->session.len)
		buffer_add_text(&settings->session, value);
	else if (text_among(name, STRINGS("vcpu", "memory_mib", "disk_mib")))
		return set_size(settings->recipe, name, value, err);
	else if (text_equal(name, "volume"))
		return mount_text_add(settings->recipe, value, err);
	else if (text_equal(name, "idle_timeout"))
		return mcp_recipe_expire(settings->recipe, value, err);
	else
		return error_set(err, ERR_INVALID, "the URL's '%.100s' is unknown or wrong", name);
	return 0;
}

static int take_parameters(const char *query, struct mcp_settings *settings,
			   struct policy_flags *flags, struct error *err)
{
	auto_free char *copy = xstrdup(query);
	char *rest = copy;
	size_t count = 0;
	for (char *pair; (pair = strsep(&rest, "&"));) {
		if (!*pair)
			continue;
		const char *name = strsep(&pair, "=");
		scoped(buffer) value = { 0 };
		if (++count > PARAMETERS_MAX)
			return error_set(err, ERR_INVALID, "the URL has over %d parameters",
					 PARAMETERS_MAX);
		if (!pair || !url_decode(bytes_of_text(pair), &value) || !value.len)
			return error_set(err, ERR_INVALID, "the URL's '%.100s' needs a value",
					 name);
		if (take_parameter(name, buffer_text(&value), settings, flags, err) < 0)
			return -1;
	}
	return 0;
}

int mcp_settings_read(const char *query, struct mcp_settings *settings, struct error *err)
{
	scoped(policy_flags) flags = { 0 };
	settings->recipe = json_pack("{s{}}", "resources");
	if (mcp_recipe_expire(settings->recipe, MCP_IDLE_TIMEOUT, err) < 0 ||
	    take_parameters(query, settings, &flags, err) < 0)
		return -1;
	if (!policy_flags_given(&flags))
		return 0;
	json_auto_t *policy = json_object();
	json_object_set(settings->recipe, "network_policy", policy);
	return policy_flags_apply(&flags, policy, err);
}

void mcp_settings_clear(struct mcp_settings *settings)
{
	json_decref(settings->recipe);
	buffer_clear(&settings->session);
}

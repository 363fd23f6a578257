#include "cli/requests/sandboxes.h"

#include "base/file.h"
#include "cli/requests/builds.h"
#include "http/url.h"

void sandbox_flags_clear(struct sandbox_flags *flags)
{
	strings_clear(&flags->env);
	strings_clear(&flags->labels);
	strings_clear(&flags->volumes);
	policy_flags_clear(&flags->policy);
}

int sandbox_template(struct client *client, const struct sandbox_flags *flags,
		     struct path *template, struct error *err)
{
	*template = path_of("%s", flags->template ? flags->template : "");
	if (flags->image && (flags->template || flags->snapshot))
		return error_set(err, ERR_INVALID,
				 "--image goes with neither --template nor --snapshot");
	if (flags->image)
		return template_for_image(client, flags->image, template, err);
	return 0;
}

/* The API takes an action only with a time. */
static const char *idle_timeout_of(const struct sandbox_flags *flags)
{
	if (flags->idle_action && !flags->idle_timeout)
		return USUAL_IDLE_TIMEOUT;
	return flags->idle_timeout;
}

static int add_recording(json_t *body, const struct sandbox_flags *flags, struct error *err)
{
	if (flags->record_budget_mib && !flags->record)
		return error_set(err, ERR_INVALID, "--record-budget goes with --record");
	if (flags->record)
		json_object_set_new(body, "record", json_true());
	if (flags->record_budget_mib)
		json_object_set_new(body, "record_budget_mib",
				    json_integer((json_int_t)flags->record_budget_mib));
	return 0;
}

json_t *sandbox_body(struct client *client, const struct sandbox_flags *flags, struct error *err)
{
	json_auto_t *env = pairs_to_json(&flags->env, true, err);
	if (!env)
		return NULL;
	json_auto_t *metadata = pairs_to_json(&flags->labels, false, err);
	struct path template;
	if (!metadata || sandbox_template(client, flags, &template, err) < 0)
		return NULL;
	json_auto_t *body = json_pack("{sO sO so}", "env", env, "metadata", metadata, "resources",
				      size_view(&flags->size));
	if (set_text(body, "template", flags->image ? template.text : flags->template, err) < 0 ||
	    set_text(body, "name", flags->name, err) < 0 ||
	    set_text(body, "workdir", flags->workdir, err) < 0 ||
	    set_text(body, "snapshot", flags->snapshot, err) < 0 ||
	    set_text(body, "idle_timeout", idle_timeout_of(flags), err) < 0 ||
	    set_text(body, "idle_action", flags->idle_action, err) < 0)
		return NULL;
	if (add_volume_mounts(body, &flags->volumes, err) < 0 ||
	    add_recording(body, flags, err) < 0)
		return NULL;

	json_auto_t *policy = NULL;
	if (policy_from_flags(client, &flags->policy, &policy, err) < 0)
		return NULL;
	if (policy)
		json_object_set(body, "network_policy", policy);
	if (!flags->more_rules)
		return json_incref(body);
	json_t *whole = member_or_new(body, "network_policy", json_object);
	if (policy_add_flags(client, flags->more_rules, whole, err) < 0)
		return NULL;
	return json_incref(body);
}

void route_add_filter(struct buffer *route, const char *name, const char *value)
{
	if (!value)
		return;
	buffer_add_text(route, strchr(buffer_text(route), '?') ? "&" : "?");
	url_encode(name, route);
	buffer_add_text(route, "=");
	url_encode(value, route);
}

/* Fails if an older sandbox has the name. `own_id` is NULL before the create. */
static int check_name(struct client *client, const char *name, const char *own_id,
		      struct error *err)
{
	if (!name || !*name)
		return 0;
	scoped(buffer) route = { 0 };
	json_auto_t *named = NULL;
	buffer_add_text(&route, "/v1/sandboxes");
	route_add_filter(&route, "name", name);
	if (client_list(client, buffer_text(&route), &named, err) < 0)
		return -1;
	for (size_t i = json_array_size(named); i-- > 0;) {
		const json_t *sandbox = json_array_get(named, i);
		const char *id = json_get_text(sandbox, "id");
		const char *state = json_get_text(sandbox, "state");
		if (!id || !state)
			return error_foreign_reply(err);
		if (text_equal(id, own_id))
			return 0;
		if (text_equal(json_get_text(sandbox, "name"), name) &&
		    !text_equal(state, "deleting"))
			return error_set(err, ERR_CONFLICT,
					 "a %s sandbox is called '%s' already; choose another "
					 "--name, or: airlock rm %s",
					 state, name, id);
	}
	return 0;
}

static int store_secrets(struct client *client, const struct sandbox_flags *flags, const char *id,
			 struct error *err)
{
	if (policy_store_secrets(client, &flags->policy, id, err) < 0)
		return -1;
	return flags->more_rules ? policy_store_more_secrets(client, flags->more_rules, id, err)
				 : 0;
}

/* The API lets names repeat, so the name is checked again for a create that ran beside ours. */
int sandbox_create(struct client *client, const struct sandbox_flags *flags, struct id *id,
		   struct error *err)
{
	if (check_name(client, flags->name, NULL, err) < 0)
		return -1;
	json_auto_t *body = sandbox_body(client, flags, err);
	struct client_request create = { "POST", "/v1/sandboxes", body };
	if (!body || client_operate(client, &create, id, err) < 0)
		return -1;
	if (check_name(client, flags->name, id->text, err) < 0 ||
	    store_secrets(client, flags, id->text, err) < 0) {
		sandbox_delete(client, id->text, &(struct error){ 0 });
		return -1;
	}
	return 0;
}

int sandbox_operate(struct client *client, const char *id, const char *action, struct error *err)
{
	struct path route =
		path_of("/v1/sandboxes/%s%s%s", id, action ? ":" : "", action ? action : "");
	struct client_request request = { action ? "POST" : "DELETE", route.text };
	return client_operate(client, &request, &(struct id){ 0 }, err);
}

int sandbox_delete(struct client *client, const char *id, struct error *err)
{
	if (sandbox_operate(client, id, NULL, err) < 0 && err->kind != ERR_NOT_FOUND)
		return -1;
	return 0;
}

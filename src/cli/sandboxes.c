/* create, ls, rm and the other verbs on sandboxes. */
#include "cli/sandboxes.h"

#include "base/file.h"
#include "cli/builds.h"
#include "cli/calls.h"
#include "cli/commands.h"
#include "cli/connect.h"
#include "command/print.h"
#include "http/url.h"

void sandbox_flags_clear(struct sandbox_flags *flags)
{
	strings_clear(&flags->env);
	strings_clear(&flags->labels);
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
	return flags->idle_action && !flags->idle_timeout ? USUAL_IDLE_TIMEOUT
							  : flags->idle_timeout;
}

json_t *sandbox_body(struct client *client, const struct sandbox_flags *flags, struct error *err)
{
	json_auto_t *env = pairs_to_json(&flags->env, true, err);
	json_auto_t *metadata = env ? pairs_to_json(&flags->labels, false, err) : NULL;
	struct path template;
	if (!metadata || sandbox_template(client, flags, &template, err) < 0)
		return NULL;
	json_auto_t *body = json_pack("{sO sO so}", "env", env, "metadata", metadata, "resources",
				      size_view(&flags->size));
	if (set_text(body, "template", flags->image ? template.text : flags->template, err) < 0 ||
	    set_text(body, "name", flags->name, err) < 0 ||
	    set_text(body, "snapshot", flags->snapshot, err) < 0 ||
	    set_text(body, "idle_timeout", idle_timeout_of(flags), err) < 0 ||
	    set_text(body, "idle_action", flags->idle_action, err) < 0)
		return NULL;

	json_auto_t *policy = NULL;
	if (policy_from_flags(client, &flags->policy, &policy, err) < 0)
		return NULL;
	if (policy)
		json_object_set(body, "network_policy", policy);
	return json_incref(body);
}

static void add_filter(struct buffer *route, const char *name, const char *value)
{
	if (!value)
		return;
	buffer_add_text(route, strchr(buffer_text(route), '?') ? "&" : "?");
	url_encode(name, route);
	buffer_add_text(route, "=");
	url_encode(value, route);
}

/* The oldest sandbox of a name keeps it. `own_id` is NULL before the create. */
static int check_name(struct client *client, const char *name, const char *own_id,
		      struct error *err)
{
	if (!name || !*name)
		return 0;
	scoped(buffer) route = { 0 };
	json_auto_t *named = NULL;
	buffer_add_text(&route, "/v1/sandboxes");
	add_filter(&route, "name", name);
	if (client_list(client, buffer_text(&route), &named, err) < 0)
		return -1;
	for (size_t i = json_array_size(named); i-- > 0;) {
		const json_t *sandbox = json_array_get(named, i);
		const char *id = json_get_text(sandbox, "id"),
			   *state = json_get_text(sandbox, "state");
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

/* The API lets names repeat, so the name is checked again for a create that ran beside ours. */
int sandbox_create(struct client *client, const struct sandbox_flags *flags, struct id *id,
		   struct error *err)
{
	if (check_name(client, flags->name, NULL, err) < 0)
		return -1;
	json_auto_t *body = sandbox_body(client, flags, err);
	if (!body ||
	    client_operate(client, &(struct client_request){ "POST", "/v1/sandboxes", body }, id,
			   err) < 0)
		return -1;
	if (check_name(client, flags->name, id->text, err) == 0 &&
	    policy_store_secrets(client, &flags->policy, id->text, err) == 0)
		return 0;
	sandbox_delete(client, id->text, &(struct error){ 0 });
	return -1;
}

/* `action` is NULL for a delete. */
static int operate(struct client *client, const char *id, const char *action, struct error *err)
{
	struct path path =
		path_of("/v1/sandboxes/%s%s%s", id, action ? ":" : "", action ? action : "");
	return client_operate(client,
			      &(struct client_request){ action ? "POST" : "DELETE", path.text },
			      &(struct id){ 0 }, err);
}

int sandbox_delete(struct client *client, const char *id, struct error *err)
{
	if (operate(client, id, NULL, err) < 0 && err->kind != ERR_NOT_FOUND)
		return -1;
	return 0;
}

int create_main(char **argv)
{
	scoped(sandbox_flags) flags = { 0 };
	bool json = false;
	const struct usage usage = {
		.synopsis = "create [FLAG...]",
		.about = "Creates a sandbox, waits until it runs, and prints its id.",
		.tables = { SANDBOX_FLAGS(flags), JSON_FLAG(json) },
	};
	flags_parse(&usage, argv);
	struct error err;
	struct id id;
	json_auto_t *sandbox = NULL;
	owned(client) client = connect_to_server(&err);
	if (!client || sandbox_create(client, &flags, &id, &err) < 0)
		return fail(&err, 1);
	struct path path = path_of("/v1/sandboxes/%s", id.text);
	if (json &&
	    client_call(client, &(struct client_request){ "GET", path.text }, &sandbox, &err) < 0)
		return fail(&err, 1);
	if (json)
		print_json(sandbox);
	else
		print_line(id.text);
	return 0;
}

static int add_label_filters(struct buffer *route, const struct strings *labels, struct error *err)
{
	for (size_t i = 0; i < labels->count; i++)
		if (!strchr(labels->items[i], '='))
			return error_set(err, ERR_INVALID, "--label takes KEY=VALUE");
	json_auto_t *pairs = pairs_to_json(labels, false, err);
	if (!pairs)
		return -1;
	if (json_object_size(pairs) != labels->count)
		return error_set(err, ERR_INVALID, "give each --label's key only once");
	const char *key;
	json_t *value;
	json_object_foreach(pairs, key, value)
		add_filter(route, path_of("metadata.%s", key).text, json_string_value(value));
	return 0;
}

int ls_main(char **argv)
{
	bool json = false, quiet = false;
	const char *state = NULL, *name = NULL;
	scoped(strings) labels = { 0 };
	const struct flag own[] = {
		{ "quiet", 'q', NULL, "Print only ids", .on = &quiet },
		{ "state", 0, "STATE[,...]", "Only those in such a state", .text = &state },
		{ "name", 0, "NAME", "Only those of this name", .text = &name },
		{ "label", 'l', "KEY=VALUE", "Only those with this metadata", .list = &labels },
		{ 0 },
	};
	const struct usage usage = {
		.synopsis = "ls [FLAG...]",
		.about = "Lists sandboxes, the newest first.",
		.tables = { own, JSON_FLAG(json) },
	};
	flags_parse(&usage, argv);
	struct error err;
	scoped(buffer) route = { 0 };
	buffer_add_text(&route, "/v1/sandboxes");
	add_filter(&route, "state", state);
	add_filter(&route, "name", name);
	if (add_label_filters(&route, &labels, &err) < 0)
		return fail(&err, 1);
	json_auto_t *sandboxes = NULL;
	owned(client) client = connect_to_server(&err);
	if (!client || client_list(client, buffer_text(&route), &sandboxes, &err) < 0)
		return fail(&err, 1);
	static const struct table_column columns[] = {
		{ "ID", "id" },
		{ "NAME", "name" },
		{ "STATE", "state" },
		{ "TEMPLATE", "template" },
		{ "CPUS", "resolved_resources", "vcpu" },
		{ "MIB", "resolved_resources", "memory_mib" },
		{ "CREATED", "created_at" },
		{ "REASON", "state_reason", "message" },
		{ 0 },
	};
	if (json)
		print_json(sandboxes);
	else if (!quiet)
		print_table(sandboxes, columns);
	for (size_t i = 0; quiet && !json && i < json_array_size(sandboxes); i++)
		print_line(json_get_text(json_array_get(sandboxes, i), "id"));
	return 0;
}

struct sandbox_verb {
	const char *command, *action;
	bool force;
};

/* `wake` and `start` are easily taken for each other. The state lets the error name the other. */
static void add_state(struct client *client, const char *id, const char *action, struct error *err)
{
	json_auto_t *sandbox = NULL;
	struct path route = path_of("/v1/sandboxes/%s", id);
	if (!text_among(action, STRINGS("wake", "start")) ||
	    client_call(client, &(struct client_request){ "GET", route.text }, &sandbox,
			&(struct error){ 0 }) < 0)
		return;
	const char *state = json_get_text(sandbox, "state");
	bool needs_other = text_equal(action, "wake")
				   ? text_among(state, STRINGS("stopped", "failed"))
				   : text_among(state, STRINGS("paused", "suspended"));
	if (!needs_other)
		return;
	error_add_detail(err, "sandbox_id", "%s", id);
	error_add_detail(err, "state", "%s", state);
}

static int operate_on_one(struct client *client, struct operand *sandbox, struct error *err)
{
	const struct sandbox_verb *verb = sandbox->context;
	if (find_sandbox(client, sandbox->text, &sandbox->id, err) == 0 &&
	    operate(client, sandbox->id.text, verb->action, err) == 0)
		return 0;
	if (err->kind == ERR_PRECONDITION)
		add_state(client, sandbox->id.text, verb->action, err);
	sandbox->is_absent = verb->force && err->kind == ERR_NOT_FOUND;
	if (!sandbox->is_absent)
		return error_wrap(err, "%s %s", verb->command, sandbox->text);
	return 0;
}

static int operate_on_each(const char *command, const char *action, const char *about, char **argv)
{
	struct sandbox_verb verb = { command, action };
	bool json = false;
	const struct flag of_rm[] = {
		{ "force", 'f', NULL, "Ignore sandboxes that do not exist", .on = &verb.force },
		{ 0 },
	};
	struct path synopsis = path_of("%s [FLAG...] SANDBOX...", command);
	const struct usage usage = {
		.synopsis = synopsis.text,
		.about = about,
		.tables = { JSON_FLAG(json), action ? NULL : of_rm },
		.min_operands = 1,
		.max_operands = UNLIMITED,
	};
	flags_parse(&usage, argv);
	return call_for_each(argv, operate_on_one, &verb, json);
}

int rm_main(char **argv)
{
	return operate_on_each("rm", NULL, "Deletes sandboxes, with their disks.", argv);
}

int pause_main(char **argv)
{
	return operate_on_each("pause", "pause", "Freezes sandboxes. They keep their memory.",
			       argv);
}

int suspend_main(char **argv)
{
	return operate_on_each("suspend", "suspend",
			       "Saves sandboxes' memory to disk, and frees it.", argv);
}

int wake_main(char **argv)
{
	return operate_on_each("wake", "wake", "Lets paused or suspended sandboxes run on.", argv);
}

int stop_main(char **argv)
{
	return operate_on_each("stop", "stop",
			       "Stops sandboxes. Their memory is lost; their disks stay.", argv);
}

int kill_main(char **argv)
{
	return operate_on_each("kill", "kill", "Stops sandboxes without flushing their disks.",
			       argv);
}

int start_main(char **argv)
{
	return operate_on_each("start", "start", "Boots stopped sandboxes from their disks.", argv);
}

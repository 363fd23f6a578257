/* create, ls, rm and the verbs that change a sandbox's state. */
#include "cli/requests/sandboxes.h"
#include "base/file.h"
#include "cli/commands/commands.h"
#include "cli/io/console.h"
#include "cli/repo/upload.h"
#include "cli/requests/calls.h"
#include "cli/requests/connect.h"
#include "command/flags.h"
#include "command/print.h"

struct creation {
	struct client *client;
	const struct sandbox_flags *flags;
	const struct repo_flags *repo;
	struct id id;
};

static int create_step(void *arg, struct error *err)
{
	struct creation *creation = arg;
	return create_with_repo(creation->client, creation->flags, creation->repo, NULL,
				&creation->id, err);
}

int create_main(char **argv)
{
	scoped(sandbox_flags) flags = { 0 };
	scoped(repo_flags) repo = { 0 };
	bool json = false;
	const struct usage usage = {
		.synopsis = "create [FLAG...]",
		.about = "Creates a sandbox, waits until it runs, and prints its id.",
		.tables = { SANDBOX_FLAGS(flags), REPO_FLAGS(repo), JSON_FLAG(json) },
	};
	flags_parse(&usage, argv);
	struct error err;
	owned(client) client = connect_to_server(&err);
	if (!client)
		return fail(&err, 1);
	struct creation creation = { client, &flags, &repo };
	int status = console_run_command(create_step, &creation);
	if (status)
		return status;
	if (!json) {
		print_line(creation.id.text);
		return 0;
	}
	json_auto_t *sandbox = NULL;
	struct path route = path_of("/v1/sandboxes/%s", creation.id.text);
	if (client_get(client, route.text, &sandbox, &err) < 0)
		return fail(&err, 1);
	print_json(sandbox);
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
		route_add_filter(route, path_of("metadata.%s", key).text, json_string_value(value));
	return 0;
}

static void print_ids(const json_t *sandboxes)
{
	for (size_t i = 0; i < json_array_size(sandboxes); i++)
		print_line(json_get_text(json_array_get(sandboxes, i), "id"));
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
	route_add_filter(&route, "state", state);
	route_add_filter(&route, "name", name);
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
	else if (quiet)
		print_ids(sandboxes);
	else
		print_table(sandboxes, columns);
	return 0;
}

struct sandbox_verb {
	const char *command, *action;
	bool force;
};

/* Users confuse `wake` and `start`. If the sandbox needs the other one, this adds its state to the
 * error, from which hint_add_next_step names the right command. */
static void add_state(struct client *client, const char *id, const char *action, struct error *err)
{
	if (!text_among(action, STRINGS("wake", "start")))
		return;
	json_auto_t *sandbox = NULL;
	struct path route = path_of("/v1/sandboxes/%s", id);
	if (client_get(client, route.text, &sandbox, &(struct error){ 0 }) < 0)
		return;
	const char *state = json_get_text(sandbox, "state");
	bool needs_start = text_among(state, STRINGS("stopped", "failed"));
	bool needs_wake = text_among(state, STRINGS("paused", "suspended"));
	if (text_equal(action, "wake") ? needs_start : needs_wake) {
		error_add_detail(err, "sandbox_id", "%s", id);
		error_add_detail(err, "state", "%s", state);
	}
}

static int find_and_operate(struct client *client, struct operand *sandbox, const char *action,
			    struct error *err)
{
	if (find_sandbox(client, sandbox->text, &sandbox->id, err) < 0)
		return -1;
	return sandbox_operate(client, sandbox->id.text, action, err);
}

static int operate_on_one(struct client *client, struct operand *sandbox, struct error *err)
{
	const struct sandbox_verb *verb = sandbox->context;
	if (find_and_operate(client, sandbox, verb->action, err) == 0)
		return 0;
	if (verb->force && err->kind == ERR_NOT_FOUND) {
		sandbox->is_absent = true;
		return 0;
	}
	if (err->kind == ERR_PRECONDITION)
		add_state(client, sandbox->id.text, verb->action, err);
	return error_wrap(err, "%s %s", verb->command, sandbox->text);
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

/* fork, rollback and the snapshot commands. */
#include "base/file.h"
#include "cli/commands/commands.h"
#include "cli/requests/calls.h"
#include "cli/requests/connect.h"
#include "cli/requests/histories.h"
#include "client/selector_text.h"
#include "command/flags.h"
#include "command/print.h"
#include "http/url.h"

/* `result` is one id, or an array of them. */
static void print_ids(json_t *result, bool json)
{
	json_auto_t *ids = json_is_array(result) ? json_incref(result) : json_pack("[O?]", result);
	if (json) {
		print_json(ids);
		return;
	}
	for (size_t i = 0; i < json_array_size(ids); i++)
		print_line(json_string_value(json_array_get(ids, i)));
}

static int print_snapshot(struct client *client, const char *id)
{
	struct error err;
	struct path route = path_of("/v1/snapshots/%s", id);
	json_auto_t *snapshot = NULL;
	if (client_get(client, route.text, &snapshot, &err) < 0)
		return fail(&err, 1);
	print_json(snapshot);
	return 0;
}

/* Waits for the operation, and prints the member `shown` of the reply. Returns the exit status. */
static int operate_and_print(const char *sandbox, const char *action, json_t *body,
			     const char *shown, bool json)
{
	struct error err;
	struct id id;
	owned(client) client = connect_to_sandbox(sandbox, &id, &err);
	if (!client)
		return fail(&err, 1);
	struct path route = path_of("/v1/sandboxes/%s%s", id.text, action);
	json_auto_t *accepted = NULL;
	if (client_post(client, route.text, body, &accepted, &err) < 0 ||
	    client_await(client, json_get_text(accepted, "operation_id"), &err) < 0)
		return fail(&err, 1);

	if (json && text_equal(shown, "snapshot_id"))
		return print_snapshot(client, json_get_text(accepted, shown));
	print_ids(json_object_get(accepted, shown), json);
	return 0;
}

static int set_read_only(json_t *body, const struct strings *excepted, struct error *err)
{
	json_auto_t *selectors = json_array();
	for (size_t i = 0; i < excepted->count; i++) {
		json_t *selector = selector_from_text(excepted->items[i], err);
		if (!selector)
			return -1;
		json_array_append_new(selectors, selector);
	}
	json_object_set_new(body, "read_only_network", json_pack("{sO}", "except", selectors));
	return 0;
}

int fork_main(char **argv)
{
	uint64_t count = 1;
	bool json = false;
	bool is_read_only = false;
	const char *at = NULL;
	scoped(strings) excepted = { 0 };
	// clang-format off
	const struct flag own[] = {
		{ "count", 'n', "N", "How many (default: 1)", .number = &count },
		{ "at", 0, "STEP", "As this step of a recorded sandbox left it", .text = &at },
		{ "read-only-network", 0, NULL, "Refuse requests that could change something", .on = &is_read_only },
		{ "except", 0, "RULE", "But not those to [METHOD,... ]HOST[:PORT,...][/PATH]", .list = &excepted },
		{ 0 },
	};
	// clang-format on
	const struct usage usage = {
		.synopsis = "fork [FLAG...] SANDBOX",
		.about =
			"Makes running copies of a sandbox, with its memory, and prints their ids.",
		.tables = { own, JSON_FLAG(json) },
		.min_operands = 1,
		.max_operands = 1,
	};
	flags_parse(&usage, argv);
	if (excepted.count && !is_read_only)
		exit_with_usage(&usage, "--except goes with --read-only-network");

	struct error err;
	json_auto_t *body = json_pack("{sI}", "count", (json_int_t)count);
	if (set_step(body, "at", at, &err) < 0)
		return fail(&err, 1);
	if (is_read_only && set_read_only(body, &excepted, &err) < 0)
		return fail(&err, 1);
	return operate_and_print(argv[0], ":fork", body, "sandbox_ids", json);
}

int rollback_main(char **argv)
{
	bool json = false, restart = true;
	const struct usage usage = {
		.synopsis = "rollback [FLAG...] SANDBOX SNAPSHOT",
		.about = "Puts a sandbox back as it was in a snapshot.",
		.tables = { FLAGS({ "restart", 0, NULL, "Have it run afterwards (default)",
				    .on = &restart }),
			    JSON_FLAG(json) },
		.min_operands = 2,
		.max_operands = 2,
	};
	flags_parse(&usage, argv);
	json_auto_t *body = json_pack("{so sb}", "snapshot_name", json_text_or_null(argv[1]),
				      "auto_restart", restart);
	return operate_and_print(argv[0], ":rollback", body, "sandbox_id", json);
}

int snapshot_create_main(char **argv)
{
	bool json = false, disk = false;
	const struct usage usage = {
		.synopsis = "snapshot create [FLAG...] SANDBOX [LABEL]",
		.about = "Saves a sandbox's memory and disk while it runs on, and prints the "
			 "snapshot's id.",
		.tables = { FLAGS({ "disk", 0, NULL, "Only the disk", .on = &disk }),
			    JSON_FLAG(json) },
		.min_operands = 1,
		.max_operands = 2,
	};
	flags_parse(&usage, argv);
	json_auto_t *body = json_pack("{so ss}", "label", json_text_or_null(argv[1]),
				      "snapshot_type", disk ? "disk" : "full");
	return operate_and_print(argv[0], "/snapshots", body, "snapshot_id", json);
}

int snapshot_schedule_main(char **argv)
{
	const char *every = "1h";
	uint64_t keep = 24;
	bool json = false, full = false, off = false;
	const struct flag own[] = {
		{ "every", 0, "TIME", "How often (default: 1h)", .text = &every },
		{ "keep", 0, "N", "How many to keep (default: 24)", .number = &keep },
		{ "full", 0, NULL, "With the memory, not only the disk", .on = &full },
		{ "off", 0, NULL, "Take no more", .on = &off },
		{ 0 },
	};
	const struct usage usage = {
		.synopsis = "snapshot schedule [FLAG...] SANDBOX",
		.about = "Has snapshots taken periodically, while the sandbox runs.",
		.tables = { own, JSON_FLAG(json) },
		.min_operands = 1,
		.max_operands = 1,
	};
	flags_parse(&usage, argv);
	if (off)
		return operate_and_print(argv[0], ":disable_snapshots", NULL, "sandbox_id", json);
	json_auto_t *body = json_pack("{so sI ss}", "interval", json_text_or_null(every), "keep",
				      (json_int_t)keep, "snapshot_type", full ? "full" : "disk");
	return operate_and_print(argv[0], ":enable_snapshots", body, "sandbox_id", json);
}

int snapshot_ls_main(char **argv)
{
	bool json = false, measures = true;
	const struct usage usage = {
		.synopsis = "snapshot ls [FLAG...] [SANDBOX]",
		.about = "Lists snapshots, the newest first. FREES is the disk space that deleting "
			 "one would free.",
		.tables = { FLAGS({ "measure", 0, NULL,
				    "Work out FREES (default; --measure=false is quicker)",
				    .on = &measures }),
			    JSON_FLAG(json) },
		.max_operands = 1,
	};
	flags_parse(&usage, argv);

	static const struct table_column columns[] = {
		{ "ID", "id" },
		{ "LABEL", "label" },
		{ "TYPE", "snapshot_type" },
		{ "STATE", "state" },
		{ "SIZE", "size_bytes", .is_size = true },
		{ "FREES", "exclusive_bytes", .is_size = true },
		{ "SANDBOX", "sandbox_id" },
		{ "CREATED", "created_at" },
		{ 0 },
	};
	const char *query = measures ? "?measure=true" : "";
	if (!argv[0])
		return list_and_print(path_of("/v1/snapshots%s", query).text, json, columns);

	struct error err;
	struct id id;
	owned(client) client = connect_to_sandbox(argv[0], &id, &err);
	if (!client)
		return fail(&err, 1);
	struct path route = path_of("/v1/sandboxes/%s/snapshots%s", id.text, query);
	return list_and_print(route.text, json, columns);
}

static int delete_snapshot(struct client *client, struct operand *operand, struct error *err)
{
	scoped(buffer) route = { 0 };
	json_auto_t *snapshot = NULL;
	buffer_add_text(&route, "/v1/snapshots/");
	url_encode(operand->text, &route);
	if (client_get(client, buffer_text(&route), &snapshot, err) < 0)
		return error_wrap(err, "%s", operand->text);
	if (!id_valid(json_get_text(snapshot, "id"), "snap_"))
		return error_foreign_reply(err);
	text_copy(operand->id.text, json_get_text(snapshot, "id"));
	return client_delete(client, path_of("/v1/snapshots/%s", operand->id.text).text, err);
}

int snapshot_rm_main(char **argv)
{
	return parse_and_call_for_each(
		"snapshot rm [FLAG...] ID|LABEL...",
		"Deletes snapshots. Sandboxes that were made from them are not harmed.",
		delete_snapshot, argv);
}

/* node ls, cordon, uncordon, drain, undrain and rm. These commands need an admin key. */
#include <stdio.h>
#include <unistd.h>

#include "base/fiber.h"
#include "base/json.h"
#include "cli/commands/commands.h"
#include "cli/requests/calls.h"
#include "cli/requests/connect.h"
#include "command/flags.h"
#include "command/print.h"

#define NODES "/admin/api/v1/nodes"

int node_ls_main(char **argv)
{
	bool json = false;
	const struct usage usage = {
		.synopsis = "node ls [FLAG...]",
		.about = "Lists nodes.",
		.tables = { JSON_FLAG(json) },
	};
	flags_parse(&usage, argv);
	static const struct table_column columns[] = {
		{ "ID", "id" },
		{ "NAME", "name" },
		{ "STATE", "state" },
		{ "ADDRESS", "address" },
		{ "VMM", "vmm" },
		{ "ACCELERATOR", "accelerator" },
		{ "SANDBOXES", "sandboxes" },
		{ "RUNNING", "running" },
		{ "FREE MIB", "free_memory_mib" },
		{ 0 },
	};
	return list_and_print(NODES, json, columns);
}

static int check_one_node(const json_t *matches, const char *name, struct error *err)
{
	if (!json_array_size(matches))
		return error_set(err, ERR_NOT_FOUND, "no such node: %s", name);
	if (json_array_size(matches) > 1)
		return refuse_ambiguous(name, "nodes", matches, err);
	if (!id_valid(json_get_text(json_array_get(matches, 0), "id"), "node_"))
		return error_set(err, ERR_INVALID, "%s is not in a cluster", name);
	return 0;
}

static json_t *find_node(struct client *client, const char *name, struct error *err)
{
	json_auto_t *nodes = NULL;
	json_auto_t *matches = json_array();
	if (client_list(client, NODES, &nodes, err) < 0)
		return NULL;
	for (size_t i = 0; i < json_array_size(nodes); i++) {
		json_t *node = json_array_get(nodes, i);
		if (text_equal(json_get_text(node, "id"), name) ||
		    text_equal(json_get_text(node, "name"), name))
			json_array_append(matches, node);
	}
	if (check_one_node(matches, name, err) < 0)
		return NULL;
	return json_incref(json_array_get(matches, 0));
}

static int call_on(struct client *client, const char *name, const char *method, const char *action,
		   struct id *id, struct error *err)
{
	json_auto_t *node = find_node(client, name, err);
	if (!node)
		return -1;
	text_copy(id->text, json_get_text(node, "id"));
	struct path route = path_of(NODES "/%s%s", id->text, action);
	return client_call(client, &(struct client_request){ method, route.text }, NULL, err);
}

/* Fails if the number of sandboxes on the node has not changed for `timeout`. */
static int await_empty(struct client *client, const char *id, int64_t timeout, struct error *err)
{
	int64_t left = -1;
	int64_t deadline = deadline_in(timeout);
	for (;;) {
		json_auto_t *node = NULL;
		if (client_get(client, path_of(NODES "/%s", id).text, &node, err) < 0 &&
		    !client_may_retry(err))
			return -1;
		int64_t count = node ? json_get_int(node, "sandboxes") : left;
		if (!count)
			return 0;
		if (count != left) {
			left = count;
			deadline = deadline_in(timeout);
			if (isatty(STDERR_FILENO))
				fprintf(stderr, "%lld left\n", (long long)left);
		}
		if (node && !text_among(json_get_text(node, "state"), STRINGS("draining", "lost")))
			return error_set(err, ERR_CONFLICT, "the node has been undrained");
		if (now_ms() > deadline)
			return error_set(err, ERR_TIMEOUT,
					 "%lld sandboxes are still there, and it drains on; has a "
					 "node of its platform room for them?",
					 (long long)left);
		fiber_sleep(500);
	}
}

int node_drain_main(char **argv)
{
	bool json = false, waits = true;
	uint64_t timeout = 300;
	const struct flag own[] = {
		{ "wait", 0, NULL, "Until it is empty (default; --wait=false returns at once)",
		  .on = &waits },
		{ "timeout", 0, "SECONDS",
		  "Stop waiting if none has left for so long (default: 300)", .number = &timeout },
		{ 0 },
	};
	const struct usage usage = {
		.synopsis = "node drain [FLAG...] NODE",
		.about = "Moves a node's sandboxes to others, with their processes, and places "
			 "none there.",
		.tables = { own, JSON_FLAG(json) },
		.min_operands = 1,
		.max_operands = 1,
	};
	flags_parse(&usage, argv);
	struct error err;
	struct id id;
	owned(client) client = connect_to_server(&err);
	if (!client || call_on(client, argv[0], "POST", ":drain", &id, &err) < 0)
		return fail(&err, 1);
	if (waits && await_empty(client, id.text, SECONDS(timeout), &err) < 0)
		return fail(&err, 1);
	json_auto_t *done = json_pack("[s]", id.text);
	if (json)
		print_json(done);
	else
		print_line(id.text);
	return 0;
}

static int undrain(struct client *client, struct operand *node, struct error *err)
{
	return call_on(client, node->text, "POST", ":undrain", &node->id, err);
}

int node_undrain_main(char **argv)
{
	return parse_and_call_for_each("node undrain [FLAG...] NODE...",
				       "Places sandboxes on nodes again.", undrain, argv);
}

static int cordon(struct client *client, struct operand *node, struct error *err)
{
	return call_on(client, node->text, "POST", ":cordon", &node->id, err);
}

int node_cordon_main(char **argv)
{
	return parse_and_call_for_each(
		"node cordon [FLAG...] NODE...",
		"Places no more sandboxes on nodes, which keep those that they have.", cordon,
		argv);
}

int node_uncordon_main(char **argv)
{
	return parse_and_call_for_each("node uncordon [FLAG...] NODE...",
				       "Places sandboxes on nodes again.", undrain, argv);
}

static int forget(struct client *client, struct operand *node, struct error *err)
{
	return call_on(client, node->text, "DELETE", "", &node->id, err);
}

int node_rm_main(char **argv)
{
	return parse_and_call_for_each(
		"node rm [FLAG...] NODE...",
		"Forgets lost nodes. It is your word that they run nothing any more.", forget,
		argv);
}

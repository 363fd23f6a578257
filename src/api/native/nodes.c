/* Routes for nodes. */
#include "control/nodes.h"
#include "api/native/handlers.h"
#include "api/native/paging.h"

static void add_view(void *views, const struct member *node, int64_t sandboxes)
{
	const json_t *report = node->report;
	int64_t memory_mib = json_get_int(report, "memory_mib");
	// clang-format off
	json_array_append_new(views, json_pack("{ss so so ss ss ss? ss? ss? sI sI sI sI sI so}",
		"id", node->id,
		"name", json_text(node->name),
		"address", json_text_or_null(node->address),
		"version", node->version,
		"state", standing_names[node_standing(node)],
		"vmm", json_get_text(report, "vmm"),
		"accelerator", json_get_text(report, "accelerator"),
		"cpu", json_get_text(report, "cpu"),
		"memory_mib", (json_int_t)memory_mib,
		"free_memory_mib", (json_int_t)greater(memory_mib - json_get_int(report, "promised_mib"), 0),
		"max_sandboxes", (json_int_t)json_get_int(report, "max_sandboxes"),
		"running", (json_int_t)(node->is_lost ? 0 : json_get_int(report, "running")),
		"sandboxes", (json_int_t)sandboxes,
		"seen_at", json_time_or_null(node->seen_at)));
	// clang-format on
}

int list_nodes(struct request *request, struct error *err)
{
	json_auto_t *views = json_array();
	if (nodes_visit(request->control, NULL, add_view, views, err) < 0)
		return -1;
	return pager_reply_from(request, "nodes", views, err);
}

int drain_node(struct request *request, struct error *err)
{
	json_auto_t *views = json_array();
	if (nodes_set_draining(request->control, request->params[0], request->argument, err) < 0 ||
	    nodes_visit(request->control, request->params[0], add_view, views, err) < 0)
		return -1;
	return json_array_size(views)
		       ? reply_json(request, 200, json_incref(json_array_get(views, 0)))
		       : error_set(err, ERR_NOT_FOUND, "no such node");
}

int remove_node(struct request *request, struct error *err)
{
	return nodes_remove(request->control, request->params[0], err) < 0
		       ? -1
		       : reply_no_content(request);
}

/* Routes for nodes. */
#include "api/native/handlers.h"
#include "api/native/paging.h"

static void add_view(void *views, const struct node_summary *node)
{
	// clang-format off
	json_array_append_new(views, json_pack("{ss so so ss ss ss? ss? ss? sI sI sI sI sI so}",
		"id", node->id,
		"name", json_text(node->name),
		"address", json_text_or_null(node->address),
		"version", node->version,
		"state", node_health_names[node->health],
		"vmm", node->vmm,
		"accelerator", node->accelerator,
		"cpu", node->cpu,
		"memory_mib", (json_int_t)node->memory_mib,
		"free_memory_mib", (json_int_t)greater(node->memory_mib - node->promised_mib, 0),
		"max_sandboxes", (json_int_t)node->max_sandboxes,
		"running", (json_int_t)node->running,
		"sandboxes", (json_int_t)node->sandboxes,
		"seen_at", json_time_or_null(node->seen_at)));
	// clang-format on
}

int list_nodes(struct request *request, struct error *err)
{
	struct nodes *nodes = request->services->nodes;
	json_auto_t *views = json_array();
	if (nodes->ops->visit(nodes, NULL, add_view, views, err) < 0)
		return -1;
	return reply_page_of_array(request, "nodes", views, err);
}

int drain_node(struct request *request, struct error *err)
{
	struct nodes *nodes = request->services->nodes;
	json_auto_t *views = json_array();
	if (nodes->ops->set_draining(nodes, request->params[0], request->argument, err) < 0 ||
	    nodes->ops->visit(nodes, request->params[0], add_view, views, err) < 0)
		return -1;
	if (!json_array_size(views))
		return error_set(err, ERR_NOT_FOUND, "no such node");
	return reply_json(request, 200, json_incref(json_array_get(views, 0)));
}

int remove_node(struct request *request, struct error *err)
{
	struct nodes *nodes = request->services->nodes;
	if (nodes->ops->remove(nodes, request->params[0], err) < 0)
		return -1;
	return reply_no_content(request);
}

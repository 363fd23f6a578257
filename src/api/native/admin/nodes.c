/* Routes for nodes. */
#include "api/native/paging.h"
#include "api/native/route.h"

// clang-format off
static const struct schema node_schema = { TYPE_VIEW, "Node", "A machine that runs sandboxes.",
	FIELDS(
	{ "id", STRING, "The node's id. A server on one machine is the node `local`." },
	{ "name", STRING, "Its name, for people." },
	{ "address", STRING, "Where the cluster's other servers reach it.", NULLABLE },
	{ "version", STRING, "The version of Airlock that it runs." },
	{ "state", CHOICE_AMONG(node_health_names),
	  "Its health. Only a ready node gets new sandboxes." },
	{ "vmm", STRING, "Its VMM.", NULLABLE },
	{ "accelerator", STRING,
	  "`kvm` for hardware virtualisation, or `tcg` for emulation.", NULLABLE },
	{ "cpu", STRING, "Its kind of processor.", NULLABLE },
	{ "memory_mib", INTEGER, "The memory that it offers to sandboxes, in MiB." },
	{ "free_memory_mib", INTEGER, "The part of that memory which is not yet promised." },
	{ "max_sandboxes", INTEGER, "The most sandboxes that it runs at once." },
	{ "running", INTEGER, "The number of its sandboxes in memory." },
	{ "sandboxes", INTEGER, "The number of its sandboxes in any state." },
	{ "seen_at", TIME, "When it last reported." },
) };
// clang-format on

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

static int list_nodes(struct request *request, struct error *err)
{
	struct nodes *nodes = request->services->nodes;
	json_auto_t *views = json_array();
	if (nodes->ops->visit(nodes, NULL, add_view, views, err) < 0)
		return -1;
	return reply_page_of_array(request, "nodes", views, err);
}

static int drain_node(struct request *request, struct error *err)
{
	struct nodes *nodes = request->services->nodes;
	json_auto_t *views = json_array();
	if (nodes->ops->set_draining(nodes, request->params[0], request->route->argument, err) <
		    0 ||
	    nodes->ops->visit(nodes, request->params[0], add_view, views, err) < 0)
		return -1;
	if (!json_array_size(views))
		return error_set(err, ERR_NOT_FOUND, "no such node");
	return reply_json(request, 200, json_incref(json_array_get(views, 0)));
}

static int remove_node(struct request *request, struct error *err)
{
	struct nodes *nodes = request->services->nodes;
	if (nodes->ops->remove(nodes, request->params[0], err) < 0)
		return -1;
	return reply_no_content(request);
}

// clang-format off
static const struct route routes[] = {
	{ "GET", ADMIN "/v1/nodes", ADMIN_KEY, list_nodes,
	  DOC("listNodes", "List nodes"), .details = "Without `limit`, the reply has all of them.",
	  REPLY_PAGE(&node_schema) },
	{ "POST", ADMIN "/v1/nodes/{node_}:drain", ADMIN_KEY, drain_node, true,
	  DOC("drainNode", "Move a node's sandboxes to other nodes, and place no more there"),
	  REPLY(200, "The node, which has begun to drain.", &node_schema) },
	{ "POST", ADMIN "/v1/nodes/{node_}:undrain", ADMIN_KEY, drain_node, false,
	  DOC("undrainNode", "Place sandboxes on a node again"),
	  REPLY(200, "The node.", &node_schema) },
	{ "DELETE", ADMIN "/v1/nodes/{node_}", ADMIN_KEY, remove_node,
	  DOC("removeNode", "Forget a lost node, which must not be running anything"),
	  REPLY(204, "The node is forgotten.") },
};
// clang-format on

const struct route_table node_routes = { "Nodes", routes, COUNT(routes) };

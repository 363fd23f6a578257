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

static const struct schema health_schema = { TYPE_VIEW, "NodeHealth", "Whether a node can do its work.",
	FIELDS(
	{ "reachable", BOOLEAN, "Whether it has reported within its lease." },
	{ "healthy", BOOLEAN, "Whether it could run another sandbox, cordoned or not." },
	{ "error", STRING, "Why it is not healthy.", NULLABLE },
	{ "state", CHOICE_AMONG(node_health_names), "As in the node's record." },
	{ "seen_at", TIME, "When it last reported." },
) };

static const struct schema drain_schema = { TYPE_OBJECT, "DrainRequest", "How a node is emptied.",
	FIELDS(
	{ "mode", CHOICE("forced", "gentle"),
	  "`forced` moves its sandboxes. `gentle` only cordons it.", .preset = "forced" },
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

static int reply_node(struct request *request, node_visitor *add, struct error *err)
{
	struct nodes *nodes = request->services->nodes;
	json_auto_t *views = json_array();
	if (nodes->ops->visit(nodes, request->params[0], add, views, err) < 0)
		return -1;
	if (!json_array_size(views))
		return error_set(err, ERR_NOT_FOUND, "no such node");
	return reply_json(request, 200, json_incref(json_array_get(views, 0)));
}

static int get_node(struct request *request, struct error *err)
{
	return reply_node(request, add_view, err);
}

static const char *trouble_of(const struct node_summary *node)
{
	if (node->health == HEALTH_LOST)
		return "its lease has run out";
	if (!node->vmm)
		return "it has not started yet";
	return node->disk_is_low ? "its disk is short of room" : NULL;
}

static void add_health(void *views, const struct node_summary *node)
{
	// clang-format off
	json_array_append_new(views, json_pack("{sb sb ss? ss so}",
		"reachable", node->health != HEALTH_LOST,
		"healthy", !trouble_of(node),
		"error", trouble_of(node),
		"state", node_health_names[node->health],
		"seen_at", json_time_or_null(node->seen_at)));
	// clang-format on
}

static int get_health(struct request *request, struct error *err)
{
	return reply_node(request, add_health, err);
}

static int give_duty(struct request *request, enum node_duty duty, struct error *err)
{
	struct nodes *nodes = request->services->nodes;
	if (nodes->ops->set_duty(nodes, request->params[0], duty, err) < 0)
		return -1;
	return reply_node(request, add_view, err);
}

static int set_duty(struct request *request, struct error *err)
{
	return give_duty(request, (enum node_duty)request->route->argument, err);
}

static int drain_node(struct request *request, struct error *err)
{
	if (request_read_body(request, &(char){ 0 }, err) < 0)
		return -1;
	bool is_gentle = text_equal(json_get_text(request->body, "mode"), "gentle");
	return give_duty(request, is_gentle ? DUTY_CORDONED : DUTY_DRAINING, err);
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
	{ "GET", ADMIN "/v1/nodes/{node_}", ADMIN_KEY, get_node,
	  DOC("getNode", "Get a node"), REPLY(200, "The node.", &node_schema) },
	{ "GET", ADMIN "/v1/nodes/{node_}/health", ADMIN_KEY, get_health,
	  DOC("getNodeHealth", "Tell whether a node is healthy, by its last report"),
	  REPLY(200, "Its health.", &health_schema) },
	{ "POST", ADMIN "/v1/nodes/{node_}:cordon", ADMIN_KEY, set_duty, DUTY_CORDONED,
	  DOC("cordonNode", "Place no more sandboxes on a node, and leave it those that it has"),
	  REPLY(200, "The node.", &node_schema) },
	{ "POST", ADMIN "/v1/nodes/{node_}:uncordon", ADMIN_KEY, set_duty, DUTY_FULL,
	  DOC("uncordonNode", "End a cordon or a drain"),
	  REPLY(200, "The node.", &node_schema) },
	{ "POST", ADMIN "/v1/nodes/{node_}:drain", ADMIN_KEY, drain_node, OPTIONAL_BODY(&drain_schema),
	  DOC("drainNode", "Move a node's sandboxes to other nodes, and place no more there"),
	  REPLY(200, "The node, which has begun to drain.", &node_schema) },
	{ "POST", ADMIN "/v1/nodes/{node_}:undrain", ADMIN_KEY, set_duty, DUTY_FULL,
	  DOC("undrainNode", "Place sandboxes on a node again"),
	  REPLY(200, "The node.", &node_schema) },
	{ "DELETE", ADMIN "/v1/nodes/{node_}", ADMIN_KEY, remove_node,
	  DOC("removeNode", "Forget a lost node, which must not be running anything"),
	  REPLY(204, "The node is forgotten.") },
};
// clang-format on

const struct route_table node_routes = { "Nodes", routes, COUNT(routes) };

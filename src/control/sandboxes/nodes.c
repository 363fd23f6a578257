#include "control/sandboxes/nodes.h"

#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "store/tables/cluster/placement.h"

const char *const node_health_names[] = {
	"starting", "ready", "cordoned", "draining", "lost", NULL
};

struct local_nodes {
	struct nodes nodes;
	struct db *db;
	struct node *node;
	const struct runners *runners;
};

static int visit_this_machine(struct nodes *nodes, const char *only_id, node_visitor *visit,
			      void *context, struct error *err)
{
	struct local_nodes *local = container_of(nodes, struct local_nodes, nodes);
	if (only_id && !text_equal(only_id, LOCAL_NODE))
		return 0;
	scoped(strings) sandbox_ids = { 0 };
	if (sandboxes_of_node(local->db, "", ON_NODE_ALL, &sandbox_ids, err) < 0)
		return -1;
	char host_name[65] = "";
	gethostname(host_name, sizeof(host_name) - 1);
	struct node_info info;
	local->node->ops->describe(local->node, &info);
	bool is_ready = info.ready && !runners_are_draining(local->runners);
	const struct node_summary summary = {
		.id = LOCAL_NODE,
		.name = host_name,
		.address = "",
		.version = AIRLOCK_VERSION,
		.vmm = info.vmm,
		.accelerator = info.accelerator,
		.cpu = info.cpu,
		.health = is_ready ? HEALTH_READY : HEALTH_STARTING,
		.memory_mib = (int64_t)info.memory_mib,
		.promised_mib = (int64_t)info.promised_mib,
		.max_sandboxes = (int64_t)info.max_sandboxes,
		.running = (int64_t)info.sandboxes,
		.sandboxes = (int64_t)sandbox_ids.count,
		.disk_is_low = info.disk_is_low,
		.seen_at = wall_ms(),
	};
	visit(context, &summary);
	return 0;
}

static int refuse_to_remove(struct nodes *nodes, const char *id, struct error *err)
{
	return error_set(err, ERR_NOT_FOUND, "no such node");
}

static int refuse_duty(struct nodes *nodes, const char *id, enum node_duty duty, struct error *err)
{
	return refuse_to_remove(nodes, id, err);
}

struct nodes *nodes_new_local(struct db *db, struct node *node, const struct runners *runners)
{
	static const struct nodes_ops ops = {
		.visit = visit_this_machine,
		.set_duty = refuse_duty,
		.remove = refuse_to_remove,
	};
	struct local_nodes *local = xzalloc(sizeof(*local));
	*local = (struct local_nodes){ { &ops, LOCAL_NODE }, db, node, runners };
	return &local->nodes;
}

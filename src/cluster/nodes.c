#include "cluster/nodes.h"

#include "base/alloc.h"
#include "base/json.h"
#include "cluster/notices.h"
#include "store/tables/cluster/placement.h"

struct cluster_nodes {
	struct nodes nodes;
	struct db *db;
	struct fleet *fleet;
	struct notices *notices;
};

static struct cluster_nodes *own_of(struct nodes *nodes)
{
	return container_of(nodes, struct cluster_nodes, nodes);
}

static enum node_health health_of(const struct member *node)
{
	if (node->is_lost)
		return HEALTH_LOST;
	if (node->is_draining)
		return HEALTH_DRAINING;
	if (node->is_cordoned)
		return HEALTH_CORDONED;
	return json_get_bool(node->report, "ready") ? HEALTH_READY : HEALTH_STARTING;
}

static struct node_summary summary_of(const struct member *node, int64_t sandboxes)
{
	const json_t *report = node->report;
	return (struct node_summary){
		.id = node->id,
		.name = node->name,
		.address = node->address,
		.version = node->version,
		.vmm = json_get_text(report, "vmm"),
		.accelerator = json_get_text(report, "accelerator"),
		.cpu = json_get_text(report, "cpu"),
		.health = health_of(node),
		.memory_mib = json_get_int(report, "memory_mib"),
		.promised_mib = json_get_int(report, "promised_mib"),
		.max_sandboxes = json_get_int(report, "max_sandboxes"),
		.running = node->is_lost ? 0 : json_get_int(report, "running"),
		.sandboxes = sandboxes,
		.disk_is_low = json_get_bool(report, "disk_is_low"),
		.seen_at = node->seen_at,
	};
}

static int visit_member(struct db *db, const char *id, node_visitor *visit, void *context,
			struct error *err)
{
	scoped(member) node = { 0 };
	scoped(strings) sandbox_ids = { 0 };
	if (member_find(db, id, &node, err) < 0)
		return -1;
	if (sandboxes_of_node(db, id, ON_NODE_ALL, &sandbox_ids, err) < 0)
		return -1;
	struct node_summary summary = summary_of(&node, (int64_t)sandbox_ids.count);
	visit(context, &summary);
	return 0;
}

static int visit_members(struct nodes *nodes, const char *only_id, node_visitor *visit,
			 void *context, struct error *err)
{
	struct db *db = own_of(nodes)->db;
	if (only_id)
		return visit_member(db, only_id, visit, context, err);
	json_auto_t *counts = sandbox_counts_by_node(db, err);
	scoped(records) found = { 0 };
	if (!counts || member_list(db, ROLE_NODE, &found, err) < 0)
		return -1;
	const struct member *members = found.items;
	for (size_t i = 0; i < found.count; i++) {
		struct node_summary summary =
			summary_of(&members[i], json_get_int(counts, members[i].id));
		visit(context, &summary);
	}
	return 0;
}

static int commit(struct cluster_nodes *own, struct transaction *transaction, const char *id,
		  struct error *err)
{
	if (transaction_commit(transaction, err) < 0)
		return -1;
	fleet_forget(own->fleet);
	notice_send(own->notices, API_SERVERS, NOTIFY_NODES, "");
	notice_send(own->notices, id, NOTIFY_NODES, "");
	return 0;
}

static int set_duty(struct nodes *nodes, const char *id, enum node_duty duty, struct error *err)
{
	struct cluster_nodes *own = own_of(nodes);
	scoped(transaction) transaction = { 0 };
	scoped(member) node = { 0 };
	if (transaction_begin(&transaction, own->db, DURABLE, id, err) < 0)
		return -1;
	if (member_find(own->db, id, &node, err) < 0)
		return -1;
	node.is_cordoned = duty == DUTY_CORDONED;
	node.is_draining = duty == DUTY_DRAINING;
	if (member_store_duty(own->db, &node, err) < 0)
		return -1;
	return commit(own, &transaction, id, err);
}

static int remove_member(struct nodes *nodes, const char *id, struct error *err)
{
	struct cluster_nodes *own = own_of(nodes);
	scoped(transaction) transaction = { 0 };
	scoped(member) node = { 0 };
	if (transaction_begin(&transaction, own->db, DURABLE, id, err) < 0 ||
	    member_find(own->db, id, &node, err) < 0)
		return -1;
	if (!node.is_lost)
		return error_set(err, ERR_CONFLICT,
				 "the node is not lost; drain it and stop it first");
	if (member_remove(own->db, id, err) < 0)
		return -1;
	return commit(own, &transaction, id, err);
}

struct nodes *nodes_new_in_cluster(struct db *db, struct fleet *fleet, struct notices *notices)
{
	static const struct nodes_ops ops = {
		.visit = visit_members,
		.set_duty = set_duty,
		.remove = remove_member,
	};
	struct cluster_nodes *own = xzalloc(sizeof(*own));
	*own = (struct cluster_nodes){ { &ops, "" }, db, fleet, notices };
	return &own->nodes;
}

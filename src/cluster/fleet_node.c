#include "cluster/fleet_node.h"

#include "base/alloc.h"
#include "base/json.h"
#include "node/null_node.h"

struct fleet_node {
	struct node node;
	struct node_ops ops;
	struct fleet *fleet;
	const char *id;
};

static struct fleet_node *fleet_node_of(struct node *node)
{
	return container_of(node, struct fleet_node, node);
}

static void add_to_description(const json_t *report, struct node_info *info)
{
	/* The weakest isolation is the one that a caller can count on. */
	if (!info->ready || text_equal(info->accelerator, "kvm")) {
		info->vmm = json_get_text(report, "vmm");
		info->vmm_version = json_get_text(report, "vmm_version");
		info->accelerator = json_get_text(report, "accelerator");
	}
	info->ready = true;
	struct ceilings ceilings = report_ceilings(report);
	ceilings_raise(&info->ceilings, &ceilings);
	if (report_has_room(report, &default_vm_size))
		info->has_room = true;
}

static void describe(struct node *node, struct node_info *info)
{
	struct fleet_node *all = fleet_node_of(node);
	*info = (struct node_info){
		.id = all->id,
		.why_not_ready = "no node takes sandboxes, or the database is away",
	};
	if (fleet_refresh(all->fleet, &(struct error){ 0 }) < 0)
		return;
	size_t count;
	const struct member *members = fleet_nodes(all->fleet, &count);
	for (size_t i = 0; i < count; i++)
		if (node_takes_work(&members[i]))
			add_to_description(members[i].report, info);
}

static void add_counts(const json_t *spares, struct spare_counts *counts)
{
	counts->ready += (uint64_t)greater(json_get_int(spares, "ready"), 0);
	counts->warming += (uint64_t)json_get_int(spares, "warming");
	counts->standing_by += (uint64_t)json_get_int(spares, "standing_by");
	counts->claimed += (uint64_t)json_get_int(spares, "claimed");
	counts->missed += (uint64_t)json_get_int(spares, "missed");
}

static void count_spares(struct node *node, const struct spare_order *order,
			 struct spare_counts *counts)
{
	struct fleet *fleet = fleet_node_of(node)->fleet;
	struct id key = spare_key_of(order);
	*counts = (struct spare_counts){ 0 };
	fleet_refresh(fleet, &(struct error){ 0 });
	size_t count;
	const struct member *members = fleet_nodes(fleet, &count);
	for (size_t i = 0; i < count; i++) {
		const json_t *by_key = json_object_get(members[i].report, "spares");
		if (!members[i].is_lost)
			add_counts(json_object_get(by_key, key.text), counts);
	}
}

struct node *fleet_node_new(struct fleet *fleet, const char *member_id)
{
	struct fleet_node *all = xzalloc(sizeof(*all));
	*all = (struct fleet_node){ { &all->ops }, null_node_ops, fleet, member_id };
	all->ops.describe = describe;
	all->ops.count_spares = count_spares;
	return &all->node;
}

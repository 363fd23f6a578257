#include "cluster/report.h"

#include "cluster/placement.h"
#include "vmm/platform_name.h"

// clang-format off
static json_t *counts_as_json(const struct spare_counts *counts)
{
	return json_pack("{sI sI sI sI sI}",
		"ready", (json_int_t)counts->ready,
		"warming", (json_int_t)counts->warming,
		"standing_by", (json_int_t)counts->standing_by,
		"claimed", (json_int_t)counts->claimed,
		"missed", (json_int_t)counts->missed);
}
// clang-format on

static json_t *spares_of(const struct reporter *reporter)
{
	json_t *spares = json_object();
	size_t count;
	const struct spare_order *orders = pools_orders(reporter->pools, &count);
	for (size_t i = 0; i < count; i++) {
		struct spare_counts counts;
		reporter->node->ops->count_spares(reporter->node, &orders[i], &counts);
		json_object_set_new(spares, spare_key_of(&orders[i]).text, counts_as_json(&counts));
	}
	return spares;
}

json_t *report_write(const struct reporter *reporter)
{
	struct node_info node;
	reporter->node->ops->describe(reporter->node, &node);
	if (!node.ready || !inventory_has_shared_seed(reporter->inventory))
		return json_object();
	char platform[PLATFORM_SIZE];
	platform_print(platform, sizeof(platform), node.vmm, node.accelerator, node.cpu);
	// clang-format off
	return json_pack("{sb sb sb ss ss ss ss ss so sI sI sI sI so so}",
		"ready", !runners_are_draining(reporter->runners),
		"disk_is_low", node.disk_is_low,
		"has_volume_dir", node.has_volume_dir,
		"vmm", node.vmm,
		"vmm_version", node.vmm_version,
		"accelerator", node.accelerator,
		"cpu", node.cpu,
		"platform", platform,
		"ceilings", ceilings_to_json(&node.ceilings),
		"memory_mib", (json_int_t)node.memory_mib,
		"promised_mib", (json_int_t)node.promised_mib,
		"max_sandboxes", (json_int_t)node.max_sandboxes,
		"running", (json_int_t)node.sandboxes,
		"images", inventory_as_json(reporter->inventory),
		"spares", spares_of(reporter));
	// clang-format on
}

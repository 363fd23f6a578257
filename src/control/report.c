/* What a node tells the cluster about itself, for placement.c to read. */
#include "control/cluster.h"

#define IMAGES_REPORTED_MAX 256

void platform_print(char platform[static PLATFORM_SIZE], const char *vmm, const char *accelerator,
		    const char *cpu)
{
	text_format(platform, PLATFORM_SIZE, "%s %s %s", vmm, accelerator, cpu);
}

void report_note_image(struct cluster *cluster, const char *digest)
{
	if (!cluster->images_held)
		cluster->images_held = json_object();
	if (json_object_size(cluster->images_held) < IMAGES_REPORTED_MAX)
		json_object_set_new(cluster->images_held, image_key_of(digest).text, json_true());
}

static json_t *spares_of(struct control *control)
{
	json_t *spares = json_object();
	const struct spare_order *orders = (const void *)control->spare_orders.at;
	for (size_t i = 0; i < control->spare_orders.len / sizeof(*orders); i++) {
		struct spare_tally tally;
		control->node->ops->count_spares(control->node, &orders[i], &tally);
		json_object_set_new(spares, spare_key_of(&orders[i]).text,
				    json_pack("{sI sI sI sI sI}", "ready", (json_int_t)tally.ready,
					      "warming", (json_int_t)tally.warming, "standing_by",
					      (json_int_t)tally.standing_by, "claimed",
					      (json_int_t)tally.claimed, "missed",
					      (json_int_t)tally.missed));
	}
	return spares;
}

json_t *report_write(struct control *control)
{
	struct node_info node;
	char platform[PLATFORM_SIZE];
	control_describe_node(control, &node);
	if (!node.ready || (control->cluster && !control->cluster->is_stocked))
		return json_object();
	platform_print(platform, node.vmm, node.accelerator, node.cpu);
	// clang-format off
	return json_pack("{sb sb ss ss ss ss ss sI sI sI sI sI so* so}",
		"ready", !control->draining,
		"disk_is_low", node.disk_is_low,
		"vmm", node.vmm,
		"vmm_version", node.vmm_version,
		"accelerator", node.accelerator,
		"cpu", node.cpu,
		"platform", platform,
		"cpus", (json_int_t)node.cpus,
		"memory_mib", (json_int_t)node.memory_mib,
		"promised_mib", (json_int_t)node.promised_mib,
		"max_sandboxes", (json_int_t)node.max_sandboxes,
		"running", (json_int_t)node.sandboxes,
		"images", control->cluster ? json_copy(control->cluster->images_held) : NULL,
		"spares", spares_of(control));
	// clang-format on
}

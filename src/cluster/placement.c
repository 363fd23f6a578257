#include "cluster/placement.h"

#include <inttypes.h>

#include "control/common/limits.h"
#include "control/sandboxes/lifecycle.h"
#include "node/machine/capacity.h"
#include "vmm/cpu.h"

struct need need_of(const struct sandbox *sandbox, bool is_to_run)
{
	struct need need = { .order.image = sandbox->template_digest, .not_on = sandbox->node_id };
	if (is_to_run)
		need.order.size = vm_size_of(&sandbox->resolved);
	need.is_to_boot = sandbox->state == SANDBOX_STOPPED || sandbox->state == SANDBOX_FAILED;
	need.mounts = mounts_needs(sandbox);
	/* A volume whose node has been removed is lost, and keeps nobody anywhere. */
	if (need.mounts.own_node)
		text_copy(need.mounts.that_node_id.text, sandbox->node_id);
	if (!need.is_to_boot)
		text_copy(need.platform, sandbox->platform);
	return need;
}

struct id image_key_of(const char *digest)
{
	struct id key;
	text_print(key.text, "%.12s", digest);
	return key;
}

struct id spare_key_of(const struct spare_order *order)
{
	char whole[256];
	text_print(whole, "%s %s %" PRIu64 " %" PRIu64 " %" PRIu64, order->image.hex,
		   order->snapshot, order->size.vcpu, order->size.memory_mib, order->size.disk_mib);
	return image_key_of(digest_of(bytes_of_text(whole)).hex);
}

bool node_takes_work(const struct member *node)
{
	return !node->is_lost && !node->is_draining && json_get_bool(node->report, "ready");
}

bool node_has_volume_dir(const struct member *node)
{
	return json_get_bool(node->report, "has_volume_dir");
}

static bool reaches_volumes(const struct member *node, const struct mount_needs *needs)
{
	const char *only = needs->that_node_id.text;
	if (only[0] && !text_equal(node->id, only))
		return false;
	return !needs->volume_dir || node_has_volume_dir(node);
}

static int64_t cost_of(const json_t *report, const struct vm_size *size)
{
	return (int64_t)capacity_cost_mib(vmm_driver_named(json_get_text(report, "vmm")), size);
}

static int64_t free_mib_of(const json_t *report)
{
	return json_get_int(report, "memory_mib") - json_get_int(report, "promised_mib");
}

struct ceilings report_ceilings(const json_t *report)
{
	return ceilings_from_json(json_object_get(report, "ceilings"));
}

bool report_has_room(const json_t *report, const struct vm_size *size)
{
	if (!size->memory_mib)
		return true;
	bool has_slot = json_get_int(report, "running") < json_get_int(report, "max_sandboxes");
	bool has_memory = cost_of(report, size) <= free_mib_of(report);
	return has_slot && has_memory && !json_get_bool(report, "disk_is_low");
}

bool report_allows(const json_t *report, const struct vm_size *size)
{
	struct ceilings ceilings = report_ceilings(report);
	return ceilings_share(&ceilings, size) == 1;
}

bool node_has_room_to_restart(const struct member *node, const struct sandbox *sandbox,
			      const struct vm_size *size)
{
	const json_t *report = node->report;
	struct need need = need_of(sandbox, true);
	if (!node_takes_work(node) || !reaches_volumes(node, &need.mounts))
		return false;
	if (!text_equal(node->id, sandbox->node_id) || !state_is_in_memory(sandbox->state))
		return report_allows(report, size) && report_has_room(report, size);
	struct vm_size now = vm_size_of(&sandbox->resolved);
	bool has_memory = cost_of(report, size) <= free_mib_of(report) + cost_of(report, &now);
	return report_allows(report, size) && has_memory && !json_get_bool(report, "disk_is_low");
}

struct keys {
	struct id image, spare;
};

static json_t *spares_in(const json_t *report, const struct keys *keys)
{
	return json_object_get(json_object_get(report, "spares"), keys->spare.text);
}

/* Scores a node: room outweighs a ready spare, which outweighs holding the image, which outweighs
 * being empty. A node with a score below zero will not do. */
static double score_of(const struct member *node, const struct need *need, const struct keys *keys)
{
	const json_t *report = node->report;
	if (!node_takes_work(node) || text_equal(node->id, need->not_on))
		return -1;
	if (!reaches_volumes(node, &need->mounts))
		return -1;
	if (need->platform[0] &&
	    !cpu_identity_fits(need->platform, json_get_text(report, "platform")))
		return -1;
	/* Of nodes that are too small, the largest is asked, so that it names the most there is. */
	struct ceilings ceilings = report_ceilings(report);
	double share = ceilings_share(&ceilings, &need->order.size);
	bool takes_new_size = need->is_to_boot || (need->is_new && !need->order.snapshot[0]);
	if (takes_new_size && share < 1)
		return need->insists_on_room ? -1 : share;
	double emptiness = (double)greater(free_mib_of(report), 0) /
			   (double)(greater(json_get_int(report, "memory_mib"), 0) + 1);
	if (!report_has_room(report, &need->order.size))
		return need->insists_on_room ? -1 : 1 + emptiness;
	bool has_spare = need->is_new && json_get_int(spares_in(report, keys), "ready") > 0;
	bool has_image = json_object_get(json_object_get(report, "images"), keys->image.text);
	return 4 + 2 * has_spare + has_image + emptiness;
}

static void add_to(json_t *object, const char *key, int64_t amount)
{
	json_integer_set(json_object_get(object, key), json_get_int(object, key) + amount);
}

static void count_in(json_t *report, const struct need *need, const struct keys *keys)
{
	add_to(report, "running", 1);
	add_to(report, "promised_mib", cost_of(report, &need->order.size));
	if (need->is_new)
		add_to(spares_in(report, keys), "ready", -1);
}

void placement_rank(struct member *nodes, size_t count, const struct need *need,
		    struct shortlist *best)
{
	const struct keys keys = { image_key_of(need->order.image.hex),
				   spare_key_of(&need->order) };
	struct rank {
		struct member *node;
		double score;
	} ranks[COUNT(best->ids) + 1] = { 0 };
	best->count = 0;
	for (struct member *node = nodes; node && node < nodes + count; node++) {
		struct rank rank = { node, score_of(node, need, &keys) };
		if (rank.score < 0)
			continue;
		size_t place = best->count;
		for (; place && ranks[place - 1].score < rank.score; place--)
			ranks[place] = ranks[place - 1];
		ranks[place] = rank;
		best->count = lesser(best->count + 1, COUNT(best->ids));
	}
	for (size_t i = 0; i < best->count; i++)
		text_copy(best->ids[i].text, ranks[i].node->id);
	if (best->count && need->order.size.memory_mib)
		count_in(ranks[0].node->report, need, &keys);
}

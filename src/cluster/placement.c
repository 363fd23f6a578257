#include "cluster/placement.h"

#include <inttypes.h>

#include "control/common/limits.h"
#include "control/sandboxes/lifecycle.h"
#include "node/machine/capacity.h"
#include "vmm/platform_name.h"

#define CANDIDATES 16
#define SCORE_OF_ROOM 4

struct need need_of(const struct sandbox *sandbox, bool is_to_run)
{
	struct need need = { .not_on = sandbox->node_id };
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
	return !node->is_lost && !node->is_draining && !node->is_cordoned &&
	       json_get_bool(node->report, "ready");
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
	/* A cordoned node goes on running the sandboxes that it has. */
	bool stays = text_equal(node->id, sandbox->node_id) && node->is_cordoned && !node->is_lost;
	if (!(node_takes_work(node) || stays) || !reaches_volumes(node, &need.mounts))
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

/* Scores a node: room outweighs being preferred, which outweighs a ready spare, which outweighs
 * holding the image, which outweighs being empty. A node with a score below zero will not do. */
static double score_of(const struct member *node, const struct need *need, const struct keys *keys)
{
	const json_t *report = node->report;
	if (!node_takes_work(node) || text_equal(node->id, need->not_on))
		return -1;
	if (!reaches_volumes(node, &need->mounts))
		return -1;
	if (need->platform[0] && !platform_fits(need->platform, json_get_text(report, "platform")))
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
	bool is_preferred = text_equal(node->id, need->prefers);
	return SCORE_OF_ROOM + 4 * is_preferred + 2 * has_spare + has_image + emptiness;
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

struct ranking {
	const struct need *need;
	struct keys keys;
	struct rank {
		struct member *node;
		double score;
	} ranks[SHORTLIST_MAX + 1];
	size_t count;
};

static void consider(struct ranking *ranking, struct member *node)
{
	struct rank *ranks = ranking->ranks;
	for (size_t i = 0; i < ranking->count; i++)
		if (ranks[i].node == node)
			return;
	struct rank rank = { node, score_of(node, ranking->need, &ranking->keys) };
	if (rank.score < 0)
		return;
	size_t place = ranking->count;
	for (; place && ranks[place - 1].score < rank.score; place--)
		ranks[place] = ranks[place - 1];
	ranks[place] = rank;
	ranking->count = lesser(ranking->count + 1, SHORTLIST_MAX);
}

/* Half of the candidates follow from the image, so that a rare one keeps to few nodes, which then
 * have it. The others are random. */
static void consider_sample(struct ranking *ranking, struct member *nodes, size_t count)
{
	uint64_t of_image = strtoull(ranking->keys.image.text, NULL, 16);
	uint32_t random[CANDIDATES / 2];
	random_fill(random, sizeof(random));
	for (size_t i = 0; i < COUNT(random); i++) {
		consider(ranking, &nodes[(of_image + i) % count]);
		consider(ranking, &nodes[random[i] % count]);
	}
}

static bool has_enough_with_room(const struct ranking *ranking)
{
	return ranking->count == SHORTLIST_MAX && ranking->ranks[0].score >= SCORE_OF_ROOM;
}

/* All nodes are looked at only if they are few, a certain one is wanted, or the sample has failed.
 */
void placement_rank(struct member *nodes, size_t count, const struct need *need,
		    struct shortlist *best)
{
	struct ranking ranking = {
		need, { image_key_of(need->order.image.hex), spare_key_of(&need->order) }
	};
	if (count > CANDIDATES && !need->prefers)
		consider_sample(&ranking, nodes, count);
	if (!has_enough_with_room(&ranking))
		for (size_t i = 0; i < count; i++)
			consider(&ranking, &nodes[i]);

	best->count = ranking.count;
	for (size_t i = 0; i < best->count; i++)
		text_copy(best->ids[i].text, ranking.ranks[i].node->id);
	if (best->count && need->order.size.memory_mib)
		count_in(ranking.ranks[0].node->report, need, &ranking.keys);
}

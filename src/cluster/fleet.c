#include "cluster/fleet.h"

#include "base/alloc.h"
#include "base/fiber.h"
#include "store/tables/templates/templates.h"

/* A long list is read less often, so that reading it takes the same share of the time. */
#define FRESH_FOR 500
#define FRESH_PER_NODE 5

struct fleet {
	struct db *db;
	struct records nodes;
	int64_t read_at; /* 0 if the list is known to be out of date */
	uint64_t times_forgotten;
	struct semaphore reading;
};

struct fleet *fleet_new(struct db *db)
{
	struct fleet *fleet = xzalloc(sizeof(*fleet));
	fleet->db = db;
	return fleet;
}

static bool is_fresh(const struct fleet *fleet)
{
	int64_t fresh_for = greater(FRESH_FOR, FRESH_PER_NODE * (int64_t)fleet->nodes.count);
	return fleet->read_at && now_ms() - fleet->read_at < fresh_for;
}

int fleet_refresh(struct fleet *fleet, struct error *err)
{
	/* While one fiber reads, the others make do with a list that has merely aged. */
	if (is_fresh(fleet) || (fleet->read_at && fleet->reading.inside))
		return 0;
	HOLD_SEMAPHORE(&fleet->reading);
	if (is_fresh(fleet))
		return 0;
	uint64_t times_forgotten = fleet->times_forgotten;
	scoped(records) found = { 0 };
	if (member_list(fleet->db, ROLE_NODE, &found, err) < 0)
		return -1;
	struct records old = fleet->nodes;
	fleet->nodes = found;
	found = old;
	fleet->read_at = times_forgotten == fleet->times_forgotten ? now_ms() : 0;
	return 0;
}

void fleet_forget(struct fleet *fleet)
{
	fleet->read_at = 0;
	fleet->times_forgotten++;
}

uint64_t fleet_times_forgotten(const struct fleet *fleet)
{
	return fleet->times_forgotten;
}

const struct member *fleet_nodes(const struct fleet *fleet, size_t *count)
{
	*count = fleet->nodes.count;
	return fleet->nodes.items;
}

static int compare_id(const void *id, const void *node)
{
	return strcmp(id, ((const struct member *)node)->id);
}

const struct member *fleet_find(const struct fleet *fleet, const char *id)
{
	if (!fleet->nodes.count)
		return NULL;
	return bsearch(id, fleet->nodes.items, fleet->nodes.count, sizeof(struct member),
		       compare_id);
}

bool fleet_is_live(const struct fleet *fleet, const char *id)
{
	const struct member *node = fleet_find(fleet, id);
	return node && !node->is_lost;
}

int fleet_address(struct fleet *fleet, const char *id, struct endpoint *address, struct error *err)
{
	if (fleet_refresh(fleet, err) < 0)
		return -1;
	const struct member *node = fleet_find(fleet, id);
	if (!node || node->is_lost)
		return error_set(err, ERR_UNAVAILABLE, "the node is lost");
	return endpoint_parse(node->address, NULL, address, err);
}

int fleet_find_need(struct fleet *fleet, const struct sandbox *sandbox, bool is_to_run,
		    struct need *need, struct error *err)
{
	*need = need_of(sandbox, is_to_run);
	scoped(variant) variant = { 0 };
	if (variant_find(fleet->db, sandbox->template_digest.hex, &variant, err) < 0)
		return err->kind == ERR_NOT_FOUND ? 0 : -1;
	need->order.image = variant.image;
	return 0;
}

int fleet_choose(struct fleet *fleet, const struct need *need, struct shortlist *nodes,
		 struct error *err)
{
	if (fleet_refresh(fleet, err) < 0)
		return -1;
	placement_rank(fleet->nodes.items, fleet->nodes.count, need, nodes);
	if (nodes->count)
		return 0;
	const char *only = need->mounts.that_node_id.text;
	if (only[0])
		return error_set(err, ERR_CAPACITY,
				 "a volume keeps it on the node %s, which does not take it", only);
	return error_set(err, ERR_CAPACITY, "no node %s%s%s%s",
			 need->mounts.volume_dir ? "with --volume-dir " : "",
			 need->insists_on_room ? "has room for it" : "takes sandboxes",
			 need->platform[0] ? " on the platform " : "", need->platform);
}

int fleet_check_room_to_restart(struct fleet *fleet, const struct sandbox *sandbox,
				const struct vm_size *size, struct error *err)
{
	if (fleet_refresh(fleet, err) < 0)
		return -1;
	const struct member *nodes = fleet->nodes.items;
	for (size_t i = 0; i < fleet->nodes.count; i++)
		if (node_has_room_to_restart(&nodes[i], sandbox, size))
			return 0;
	return error_set(err, ERR_CAPACITY, "no node has room for it at that size");
}

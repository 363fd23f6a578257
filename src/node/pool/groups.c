#include "node/pool/groups.h"

#include <utlist.h>

#include "base/alloc.h"
#include "node/storage/template_files.h"

#define RETRY_AFTER SECONDS(5) /* and twice that each time */
#define RETRY_AFTER_MAX MINUTES(30)
#define MEMORY_KEPT_FREE_MIB 1024
/* Growing needs this much more free memory and disk than staying does, or the pool would flap. */
#define GROWTH_MARGIN_MIB 512

#define FOREACH_GROUP(group, groups) \
	for (struct spare_group *group = (groups)->first; group; group = (group)->next)

struct manifest group_manifest(const struct spare_group *group, const struct host *host)
{
	return (struct manifest){ host->platform, group->order.image, group->order.size };
}

static bool has_exited(const struct spare *spare)
{
	return spare->machine.instance->vmm->exited;
}

struct spare *group_find_alive(const struct spare_group *group)
{
	for (struct spare *spare = group->spares; spare; spare = spare->next)
		if (!has_exited(spare))
			return spare;
	return NULL;
}

void group_add(struct spare_group *group, struct spare *spare)
{
	LL_APPEND(group->spares, spare);
	group->counts.ready++;
	group->retry_after = 0;
}

struct spare *group_take(struct spare_group *group, struct spare *spare)
{
	LL_DELETE(group->spares, spare);
	group->counts.ready--;
	return spare;
}

void group_note_failure(struct spare_group *group)
{
	int64_t doubled = greater(2 * group->retry_after, RETRY_AFTER);
	group->retry_after = lesser(doubled, RETRY_AFTER_MAX);
	group->retry_at = deadline_in(group->retry_after);
}

struct spare_group *groups_find(const struct spare_groups *groups, const struct spare_order *order,
				bool is_standby)
{
	FOREACH_GROUP(group, groups)
		if (group->is_standby == is_standby && spare_orders_alike(&group->order, order))
			return group;
	return NULL;
}

/* Of several orders for the same spares, the largest counts. */
static void add_order(struct spare_groups *groups, const struct spare_order *order, bool is_standby)
{
	struct spare_group *group = groups_find(groups, order, is_standby);
	if (!group) {
		group = xzalloc(sizeof(*group));
		*group = (struct spare_group){ .order = *order, .is_standby = is_standby };
		group->order.count = 0;
		LL_APPEND(groups->first, group);
	}
	uint64_t count = is_standby ? 1 : order->count;
	group->order.count = greater(group->order.count, count);
	if (!order->is_optional)
		group->required = greater(group->required, count);
}

void groups_order(struct spare_groups *groups, const struct spare_order *orders, size_t count)
{
	FOREACH_GROUP(group, groups) {
		group->order.count = 0;
		group->required = 0;
	}
	for (size_t i = 0; i < count; i++) {
		add_order(groups, &orders[i], false);
		/* Spares of a snapshot are only loaded in any case, and need no standby. */
		if (!orders[i].snapshot[0])
			add_order(groups, &orders[i], true);
	}
}

void groups_drop_unwanted(struct spare_groups *groups)
{
	struct spare_group **link = &groups->first;
	while (*link) {
		struct spare_group *group = *link;
		if (group->order.count || group->spares || group->counts.warming) {
			link = &group->next;
		} else {
			*link = group->next;
			free(group);
		}
	}
}

/* Whether all spares could become sandboxes, with one more in `growing` unless that is NULL. */
static bool spares_fit(const struct spare_groups *groups, const struct spare_group *growing)
{
	uint64_t count = 0, mib = 0;
	FOREACH_GROUP(group, groups) {
		uint64_t spares = group->counts.ready + (group == growing ? 1 : 0);
		count += spares;
		mib += spares *
		       capacity_cost_mib(groups->host->platform.driver, &group->order.size);
	}
	const struct capacity *capacity = &groups->host->capacity;
	if (capacity->sandboxes + count > capacity->max_sandboxes)
		return false;
	if (capacity->promised_mib + mib > capacity->memory_mib)
		return false;
	uint64_t margin_mib = growing ? GROWTH_MARGIN_MIB : 0;
	if (capacity_available_memory_mib() < MEMORY_KEPT_FREE_MIB + margin_mib)
		return false;
	struct error ignored;
	return disk_check(capacity->disk_reserve_mib, margin_mib, &ignored) == 0;
}

static bool wants_required(const struct spare_group *group)
{
	return group->counts.ready < group->required && now_ms() >= group->retry_at;
}

/* No template is booted for an optional spare: one that hangs would hold up every other group. */
static bool wants_optional(const struct spare_group *group, const struct host *host)
{
	if (group->counts.ready >= group->order.count || now_ms() < group->retry_at)
		return false;
	if (group->order.snapshot[0])
		return true;
	struct manifest manifest = group_manifest(group, host);
	return template_is_booted(&manifest);
}

static bool any_wants_required(const struct spare_groups *groups)
{
	FOREACH_GROUP(group, groups)
		if (wants_required(group))
			return true;
	return false;
}

struct spare_group *groups_choose_to_fill(const struct spare_groups *groups)
{
	bool only_required = any_wants_required(groups);
	struct spare_group *emptiest = NULL;
	FOREACH_GROUP(group, groups) {
		if (emptiest && group->counts.ready >= emptiest->counts.ready)
			continue;
		if (only_required && !wants_required(group))
			continue;
		if (!only_required && !wants_optional(group, groups->host))
			continue;
		if (spares_fit(groups, group))
			emptiest = group;
	}
	return emptiest;
}

static struct spare *take_from_fullest(struct spare_groups *groups, bool only_optional)
{
	struct spare_group *fullest = NULL;
	FOREACH_GROUP(group, groups) {
		uint64_t kept = only_optional ? group->required : 0;
		if (group->counts.ready <= kept)
			continue;
		if (!fullest || group->counts.ready >= fullest->counts.ready)
			fullest = group;
	}
	if (!fullest)
		return NULL;
	return group_take(fullest, fullest->spares);
}

struct spare *groups_take_least_wanted(struct spare_groups *groups)
{
	struct spare *optional = take_from_fullest(groups, true);
	if (optional)
		return optional;
	return take_from_fullest(groups, false);
}

static struct spare *find_useless(const struct spare_group *group)
{
	if (group->counts.ready > group->order.count)
		return group->spares;
	for (struct spare *spare = group->spares; spare; spare = spare->next)
		if (has_exited(spare))
			return spare;
	return NULL;
}

static bool required_spare_lacks_room(const struct spare_groups *groups)
{
	FOREACH_GROUP(group, groups)
		if (wants_required(group) && !spares_fit(groups, group))
			return true;
	return false;
}

struct spare *groups_take_surplus(struct spare_groups *groups)
{
	if (!groups->first)
		return NULL;
	FOREACH_GROUP(group, groups) {
		struct spare *useless = find_useless(group);
		if (useless)
			return group_take(group, useless);
	}
	if (!spares_fit(groups, NULL))
		return groups_take_least_wanted(groups);
	if (required_spare_lacks_room(groups))
		return take_from_fullest(groups, true);
	return NULL;
}

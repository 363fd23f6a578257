#include "node/pool/pool.h"

#include "base/alloc.h"
#include "base/log.h"
#include "node/machine/warming.h"
#include "node/pool/groups.h"
#include "node/storage/snapshot_files.h"
#include "node/storage/spare_marks.h"

#define LOOKED_AT_EVERY SECONDS(1)
#define QUIET_AFTER_CLAIM 50 /* for the new sandbox's first command */

struct pool {
	struct host *host;
	struct template_cache *templates;
	struct spare_groups groups;
	int64_t claimed_at;
	struct waitq changed;
};

static int destroy_marked(struct machine *machine, struct error *err)
{
	if (machine_destroy(machine, err) < 0)
		return -1;
	spare_unmark(machine->id);
	return 0;
}

int pool_recover(struct host *host, bool (*is_recorded)(void *context, const char *id),
		 void *context, struct error *err)
{
	if (folder_ensure(AT_FDCWD, SPARES, 0700, err) < 0)
		return -1;
	scoped(strings) ids = { 0 };
	if (folder_list(AT_FDCWD, SPARES, &ids, err) < 0)
		return -1;
	for (size_t i = 0; i < ids.count; i++) {
		struct machine machine = machine_of(host, ids.items[i]);
		if (is_recorded(context, machine.id))
			spare_unmark(machine.id);
		else if (destroy_marked(&machine, err) < 0)
			return -1;
	}
	return 0;
}

void pool_order(struct pool *pool, const struct spare_order *orders, size_t count)
{
	groups_order(&pool->groups, orders, count);
	waitq_wake(&pool->changed);
}

void pool_count(const struct pool *pool, const struct spare_order *order,
		struct spare_counts *counts)
{
	const struct spare_group *warm = groups_find(&pool->groups, order, false);
	const struct spare_group *standby = groups_find(&pool->groups, order, true);
	*counts = warm ? warm->counts : (struct spare_counts){ 0 };
	counts->standing_by = standby ? standby->counts.ready : 0;
}

static bool has_capacity_for(const struct pool *pool, const struct spare *spare)
{
	struct error ignored;
	uint64_t cost_mib = machine_cost_mib(&spare->machine);
	return capacity_check(&pool->host->capacity, cost_mib, &ignored) == 0;
}

static bool claim_from(struct pool *pool, const struct spare_order *order, bool is_standby,
		       struct machine *machine)
{
	struct spare_group *group = groups_find(&pool->groups, order, is_standby);
	if (!group)
		return false;
	struct spare *spare = group_find_alive(group);
	if (!spare || !has_capacity_for(pool, spare)) {
		group->counts.missed++;
		return false;
	}
	group->counts.claimed++;
	*machine = spare->machine;
	free(group_take(group, spare));
	return true;
}

bool pool_claim(struct pool *pool, const struct spare_order *order, struct machine *machine)
{
	pool->claimed_at = now_ms();
	waitq_wake(&pool->changed);
	if (claim_from(pool, order, false, machine))
		return true;
	return claim_from(pool, order, true, machine);
}

static void discard(struct spare *spare)
{
	struct error err;
	if (destroy_marked(&spare->machine, &err) < 0)
		log_error("remove the spare %s: %s", spare->machine.id, err.text);
	free(spare);
}

bool pool_give_up_one(struct pool *pool)
{
	struct spare *spare = groups_take_least_wanted(&pool->groups);
	if (!spare)
		return false;
	discard(spare);
	return true;
}

static int start_from_template(struct pool *pool, const struct spare_group *group,
			       struct machine *machine, struct error *err)
{
	machine->files.manifest = group_manifest(group, pool->host);
	if (group->is_standby)
		return template_cache_load(pool->templates, machine, err);
	if (template_cache_clone(pool->templates, machine, err) < 0)
		return -1;
	return warm_spare(machine, err);
}

/* A snapshot's services must not run before they have their policy, so its spares are only loaded.
 */
static int start_from_snapshot(struct spare_group *group, struct machine *machine,
			       struct error *err)
{
	struct machine_files snapshot;
	bool verify = !group->snapshot_is_verified;
	if (snapshot_files_open(group->order.snapshot, verify, &snapshot, err) < 0)
		return -1;
	if (machine_check_cpu(&snapshot.manifest, err) < 0)
		return -1;
	group->snapshot_is_verified = true;
	machine->files.manifest = snapshot.manifest;
	return machine_load(machine, snapshot.folder, err);
}

static int start_machine(struct pool *pool, struct spare_group *group, struct machine *machine,
			 struct error *err)
{
	if (group->order.snapshot[0])
		return start_from_snapshot(group, machine, err);
	return start_from_template(pool, group, machine, err);
}

static int make_ready(struct pool *pool, struct spare_group *group, struct machine *machine,
		      struct error *err)
{
	if (spare_mark(machine->id, err) < 0)
		return -1;
	machine->yields = true;
	if (start_machine(pool, group, machine, err) < 0)
		return -1;
	return machine_stop_yielding(machine, err);
}

static void add_spare(struct pool *pool, struct spare_group *group)
{
	struct spare *spare = xzalloc(sizeof(*spare));
	spare->machine = machine_of(pool->host, id_new(SANDBOX_PREFIX).text);
	struct error err;
	group->counts.warming++; /* which also keeps the group from being freed */
	int result = make_ready(pool, group, &spare->machine, &err);
	group->counts.warming--;
	if (result == 0) {
		group_add(group, spare);
		return;
	}
	if (!pool->host->is_leaving && group->order.count)
		log_warning("warm a spare of %.12s: %s", group->order.image.hex, err.text);
	group_note_failure(group);
	discard(spare);
}

/* Whether no sandbox is starting that a new spare would slow down. */
static bool is_quiet(const struct pool *pool)
{
	return !pool->host->restoring.inside && now_ms() >= pool->claimed_at + QUIET_AFTER_CLAIM;
}

static void keep_filling(void *arg)
{
	struct pool *pool = arg;
	host_await_platform(pool->host);
	while (!pool->host->is_leaving) {
		struct spare_group *group = groups_choose_to_fill(&pool->groups);
		if (!group)
			waitq_wait(&pool->changed, deadline_in(LOOKED_AT_EVERY));
		else if (!is_quiet(pool))
			waitq_wait(&pool->changed, deadline_in(QUIET_AFTER_CLAIM));
		else
			add_spare(pool, group);
	}
}

/* Trimming has a fiber of its own, so that a spare that starts slowly does not hold it up. */
static void keep_trimming(void *arg)
{
	struct pool *pool = arg;
	host_await_platform(pool->host);
	while (!pool->host->is_leaving) {
		groups_drop_unwanted(&pool->groups);
		struct spare *surplus = groups_take_surplus(&pool->groups);
		if (surplus)
			discard(surplus);
		else
			waitq_wait(&pool->changed, deadline_in(LOOKED_AT_EVERY));
	}
}

struct pool *pool_start(struct host *host, struct template_cache *templates, struct error *err)
{
	struct pool *pool = xzalloc(sizeof(*pool));
	*pool = (struct pool){ .host = host, .templates = templates, .groups.host = host };
	if (fiber_spawn(keep_filling, pool, err) < 0) {
		free(pool);
		return NULL;
	}
	if (fiber_spawn(keep_trimming, pool, err) < 0)
		return NULL; /* the first fiber keeps the pool */
	return pool;
}

void pool_close(struct pool *pool)
{
	while (pool_give_up_one(pool))
		continue;
}

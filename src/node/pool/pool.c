#include "node/pool/pool.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utlist.h>

#include "base/alloc.h"
#include "base/log.h"
#include "node/local/local_private.h"
#include "node/machine/warming.h"

#define SPARES "spares"
#define LOOKED_AT_EVERY SECONDS(1)
#define QUIET_AFTER_CLAIM 50   /* for the new sandbox's first command */
#define RETRY_AFTER SECONDS(5) /* and twice that each time */
#define RETRY_AFTER_MAX MINUTES(30)
#define MEMORY_KEPT_FREE_MIB 1024
#define GROWING_TAKES_MIB 512 /* more memory and disk than staying, or the pool would flap */

struct spare {
	struct machine machine;
	struct spare *next;
};

struct shelf {
	struct spare_order order;
	struct spare *spares; /* from the oldest */
	uint64_t required;    /* the part of the order's count that is not optional */
	struct spare_counts counts;
	bool is_standby; /* for when its warm twin is bare: loading takes a fraction of warming */
	bool snapshot_is_checked;
	int64_t retry_at, retry_after;
	struct shelf *next;
};

static struct path mark_of(const char *id)
{
	return path_of(SPARES "/%s", id);
}

bool pool_has_marked(const char *id)
{
	return file_exists(AT_FDCWD, mark_of(id).text);
}

/* A crash may undo this, which is why the record has the last word. */
void pool_unmark(const char *id)
{
	unlink(mark_of(id).text);
}

static int mark(void *id, struct error *err)
{
	if (mknod(mark_of(id).text, S_IFREG | 0600, 0) < 0)
		return error_sys(err, "mark a spare");
	return file_sync(AT_FDCWD, SPARES, err);
}

static int scrap(struct machine *machine, struct error *err)
{
	if (machine_destroy(machine, err) < 0)
		return -1;
	pool_unmark(machine->id);
	return 0;
}

int pool_recover(struct host *host, bool (*is_recorded)(void *context, const char *id),
		 void *context, struct error *err)
{
	scoped(strings) ids = { 0 };
	if (folder_ensure(AT_FDCWD, SPARES, 0700, err) < 0 ||
	    folder_list(AT_FDCWD, SPARES, &ids, err) < 0)
		return -1;
	for (size_t i = 0; i < ids.count; i++) {
		struct machine machine = machine_of(host, ids.items[i]);
		if (is_recorded(context, machine.id))
			pool_unmark(machine.id);
		else if (scrap(&machine, err) < 0)
			return -1;
	}
	return 0;
}

static struct shelf *find_shelf(const struct pool *pool, const struct spare_order *order,
				bool is_standby)
{
	struct shelf *shelf = pool->shelves;
	while (shelf &&
	       !(shelf->is_standby == is_standby && spare_orders_alike(&shelf->order, order)))
		shelf = shelf->next;
	return shelf;
}

static void stock_shelf(struct pool *pool, const struct spare_order *order, bool is_standby)
{
	struct shelf *shelf = find_shelf(pool, order, is_standby);
	if (!shelf) {
		shelf = xzalloc(sizeof(*shelf));
		*shelf = (struct shelf){ *order, .is_standby = is_standby };
		shelf->order.count = 0;
		LL_APPEND(pool->shelves, shelf);
	}
	uint64_t count = is_standby ? 1 : order->count;
	shelf->order.count = greater(shelf->order.count, count);
	shelf->required = greater(shelf->required, order->is_optional ? 0 : count);
}

void local_stock(struct node *node, const struct spare_order *orders, size_t count)
{
	struct pool *pool = &local_of(node)->pool;
	for (struct shelf *shelf = pool->shelves; shelf; shelf = shelf->next)
		shelf->order.count = shelf->required = 0;
	for (const struct spare_order *order = orders; order < orders + count; order++) {
		stock_shelf(pool, order, false);
		if (!order->snapshot[0])
			stock_shelf(pool, order, true);
	}
	waitq_wake(&pool->changed);
}

void local_count_spares(struct node *node, const struct spare_order *order,
			struct spare_counts *counts)
{
	const struct pool *pool = &local_of(node)->pool;
	const struct shelf *shelf = find_shelf(pool, order, false),
			   *standby = find_shelf(pool, order, true);
	*counts = shelf ? shelf->counts : (struct spare_counts){ 0 };
	counts->standing_by = standby ? standby->counts.ready : 0;
}

static struct spare *take_off(struct shelf *shelf, struct spare *spare)
{
	LL_DELETE(shelf->spares, spare);
	shelf->counts.ready--;
	return spare;
}

static struct spare *find_spare(const struct shelf *shelf, bool is_alive)
{
	struct spare *spare = shelf->spares;
	while (spare && spare->machine.instance->exited == is_alive)
		spare = spare->next;
	return spare;
}

static bool claim_from(struct local_node *local, struct shelf *shelf, struct id *id)
{
	struct spare *spare = shelf ? find_spare(shelf, true) : NULL;
	struct resident *resident =
		spare ? resident_admit(local, &spare->machine, &(struct error){ 0 }) : NULL;
	if (shelf && !resident)
		shelf->counts.missed++;
	if (!resident)
		return false;
	shelf->counts.claimed++;
	resident->is_spare = true;
	text_copy(id->text, resident->machine.id);
	free(take_off(shelf, spare));
	return true;
}

bool local_claim(struct node *node, const struct spare_order *order, struct id *id)
{
	struct local_node *local = local_of(node);
	local->pool.claimed_at = now_ms();
	waitq_wake(&local->pool.changed);
	return claim_from(local, find_shelf(&local->pool, order, false), id) ||
	       claim_from(local, find_shelf(&local->pool, order, true), id);
}

/* Whether all spares, with one more from `extra` if that is given, could become sandboxes. */
static bool spares_fit(const struct local_node *local, const struct shelf *extra)
{
	uint64_t count = 0, mib = 0;
	for (const struct shelf *shelf = local->pool.shelves; shelf; shelf = shelf->next) {
		uint64_t its_count = shelf->counts.ready + (shelf == extra);
		count += its_count;
		mib += its_count * capacity_cost_mib(local->platform.driver, &shelf->order.size);
	}
	const struct capacity *capacity = &local->capacity;
	uint64_t margin_mib = extra ? GROWING_TAKES_MIB : 0;
	return capacity->sandboxes + count <= capacity->max_sandboxes &&
	       capacity->promised_mib + mib <= capacity->memory_mib &&
	       capacity_available_memory_mib() >= MEMORY_KEPT_FREE_MIB + margin_mib &&
	       disk_check(capacity->disk_reserve_mib, margin_mib, &(struct error){ 0 }) == 0;
}

static bool lacks_required(const struct shelf *shelf)
{
	return shelf->counts.ready < shelf->required && now_ms() >= shelf->retry_at;
}

static bool is_starved(const struct local_node *local)
{
	for (const struct shelf *shelf = local->pool.shelves; shelf; shelf = shelf->next)
		if (lacks_required(shelf) && !spares_fit(local, shelf))
			return true;
	return false;
}

/* Of the shelves with optional spares, or else of all; NULL if they are bare. */
static struct shelf *find_fullest(const struct pool *pool, bool only_optional)
{
	struct shelf *fullest = NULL;
	for (struct shelf *shelf = pool->shelves; shelf; shelf = shelf->next)
		if (shelf->counts.ready > (only_optional ? shelf->required : 0) &&
		    (!fullest || shelf->counts.ready >= fullest->counts.ready))
			fullest = shelf;
	return fullest;
}

static struct spare *take_least_wanted(struct pool *pool, bool only_optional)
{
	struct shelf *shelf = find_fullest(pool, true);
	shelf = shelf || only_optional ? shelf : find_fullest(pool, false);
	return shelf ? take_off(shelf, shelf->spares) : NULL;
}

static struct spare *take_surplus(struct local_node *local)
{
	for (struct shelf *shelf = local->pool.shelves; shelf; shelf = shelf->next) {
		struct spare *surplus = shelf->counts.ready > shelf->order.count
						? shelf->spares
						: find_spare(shelf, false);
		if (surplus)
			return take_off(shelf, surplus);
	}
	if (local->pool.shelves && !spares_fit(local, NULL))
		return take_least_wanted(&local->pool, false);
	return is_starved(local) ? take_least_wanted(&local->pool, true) : NULL;
}

static void discard(struct spare *spare)
{
	struct error err;
	if (scrap(&spare->machine, &err) < 0)
		log_error("remove the spare %s: %s", spare->machine.id, err.text);
	free(spare);
}

bool pool_give_up_one(struct pool *pool)
{
	struct spare *spare = take_least_wanted(pool, false);
	bool found = spare;
	if (found)
		discard(spare);
	return found;
}

static void drop_unwanted_shelves(struct pool *pool)
{
	for (struct shelf **link = &pool->shelves; *link;) {
		struct shelf *shelf = *link;
		if (shelf->order.count || shelf->spares || shelf->counts.warming) {
			link = &shelf->next;
		} else {
			*link = shelf->next;
			free(shelf);
		}
	}
}

static struct manifest manifest_of(const struct local_node *local, const struct shelf *shelf)
{
	return (struct manifest){ local->platform, shelf->order.image, shelf->order.size };
}

/* A template that does not boot would hold up every other pool. */
static bool lacks_optional(const struct local_node *local, const struct shelf *shelf)
{
	struct manifest manifest = manifest_of(local, shelf);
	return shelf->counts.ready < shelf->order.count && now_ms() >= shelf->retry_at &&
	       (shelf->order.snapshot[0] || template_cache_has(&manifest));
}

static struct shelf *find_emptiest(const struct local_node *local)
{
	struct shelf *emptiest = NULL;
	bool only_required = false;
	for (const struct shelf *shelf = local->pool.shelves; shelf; shelf = shelf->next)
		only_required = only_required || lacks_required(shelf);
	for (struct shelf *shelf = local->pool.shelves; shelf; shelf = shelf->next)
		if ((only_required ? lacks_required(shelf) : lacks_optional(local, shelf)) &&
		    (!emptiest || shelf->counts.ready < emptiest->counts.ready) &&
		    spares_fit(local, shelf))
			emptiest = shelf;
	return emptiest;
}

/* A template's services must not run before they have their policy, so those are only loaded. */
static int prepare(struct local_node *local, struct shelf *shelf, struct machine *machine,
		   struct error *err)
{
	struct machine_files snapshot;
	if (!shelf->order.snapshot[0]) {
		machine->files.manifest = manifest_of(local, shelf);
		if (template_cache_clone(&local->templates, machine, !shelf->is_standby, err) < 0)
			return -1;
		if (shelf->is_standby)
			return 0;
		return warm_spare(machine, err);
	}
	if (snapshot_open(shelf->order.snapshot, !shelf->snapshot_is_checked, &snapshot, err) < 0 ||
	    machine_check_cpu(&snapshot.manifest, err) < 0)
		return -1;
	shelf->snapshot_is_checked = true;
	machine->files.manifest = snapshot.manifest;
	return machine_load(machine, snapshot.folder, err);
}

static void add_spare(struct local_node *local, struct shelf *shelf)
{
	struct spare *spare = xzalloc(sizeof(*spare));
	struct machine *machine = &spare->machine;
	struct error err;
	*machine = machine_of(&local->host, id_new(SANDBOX_PREFIX).text);
	machine->yields = true;
	shelf->counts.warming++;
	bool is_ready = fiber_offload(mark, machine->id, &err) == 0 &&
			prepare(local, shelf, machine, &err) == 0 &&
			machine_stop_yielding(machine, &err) == 0;
	shelf->counts.warming--;
	if (is_ready) {
		LL_APPEND(shelf->spares, spare);
		shelf->counts.ready++;
		shelf->retry_after = 0;
		return;
	}
	if (!local->host.leaving && shelf->order.count)
		log_warning("warm a spare of %.12s: %s", shelf->order.image.hex, err.text);
	shelf->retry_after = lesser(greater(2 * shelf->retry_after, RETRY_AFTER), RETRY_AFTER_MAX);
	shelf->retry_at = deadline_in(shelf->retry_after);
	discard(spare);
}

static bool is_quiet(const struct local_node *local)
{
	return !local->host.restoring.inside &&
	       now_ms() >= local->pool.claimed_at + QUIET_AFTER_CLAIM;
}

static void fill_forever(void *arg)
{
	struct local_node *local = arg;
	local_await_platform(local);
	while (!local->host.leaving) {
		struct shelf *emptiest = find_emptiest(local);
		if (emptiest && is_quiet(local))
			add_spare(local, emptiest);
		else
			waitq_wait(&local->pool.changed,
				   deadline_in(emptiest ? QUIET_AFTER_CLAIM : LOOKED_AT_EVERY));
	}
}

/* In a fiber of its own, so that a slow spare keeps no other from making way. */
static void trim_forever(void *arg)
{
	struct local_node *local = arg;
	local_await_platform(local);
	while (!local->host.leaving) {
		drop_unwanted_shelves(&local->pool);
		struct spare *surplus = take_surplus(local);
		if (surplus)
			discard(surplus);
		else
			waitq_wait(&local->pool.changed, deadline_in(LOOKED_AT_EVERY));
	}
}

int pool_start(struct local_node *local, struct error *err)
{
	if (fiber_spawn(fill_forever, local, err) < 0)
		return -1;
	return fiber_spawn(trim_forever, local, err);
}

void pool_close(struct local_node *local)
{
	while (pool_give_up_one(&local->pool))
		continue;
}

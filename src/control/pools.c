#include "control/pools.h"

#include "base/log.h"
#include "control/census.h"
#include "control/cluster.h"
#include "control/limits.h"

#define POOLS_MAX 64
#define TARGET_MAX 1000
#define REVIEWED_EVERY SECONDS(1)
#define CLUSTER_REVIEWED_EVERY SECONDS(5)

/* Demand is the most creates in one window, of those that are remembered. */
#define DEMAND_WINDOW SECONDS(10)
#define DEMAND_REMEMBERED MINUTES(5)
#define DEMAND_TIMES_FLAG 4 /* at most */
#define DEMANDS_MAX 8       /* fewer than the booted templates that a node keeps */

static struct demand {
	struct warm_pool pool;
	char org_id[ID_SIZE]; /* of the first to create one */
	int64_t creates, created_at, window_began_at, in_window, peak, peaked_at;
} demands[DEMANDS_MAX];

static struct warm_pool pool_of(const struct template *template, const struct template_ref *ref,
				const struct resources *size)
{
	struct warm_pool pool = { .size = *size, .is_enabled = true };
	text_copy(pool.template_id, template->id);
	text_copy(pool.template_name, template->name);
	text_copy(pool.tag, ref->tag);
	text_copy(pool.hex_prefix, ref->hex_prefix);
	return pool;
}

static bool is_same(const struct warm_pool *a, const struct warm_pool *b)
{
	return text_equal(a->template_id, b->template_id) && text_equal(a->tag, b->tag) &&
	       text_equal(a->hex_prefix, b->hex_prefix) &&
	       memcmp(&a->size, &b->size, sizeof(a->size)) == 0;
}

static struct spare_order order_of(const struct variant *variant, const struct resources *size)
{
	struct spare_order order = {
		variant->image, .size = size_of(variant->snapshot_id[0] ? &variant->size : size)
	};
	text_copy(order.snapshot, variant->snapshot_id);
	return order;
}

static int settle(struct control *control, struct pool_status *pool, struct error *err)
{
	const struct warm_pool *settings = &pool->settings;
	scoped(variant) variant = { 0 };
	if (templates_resolve_tag(control, settings->template_id, settings->tag,
				  settings->hex_prefix, &variant, err) < 0)
		return err->kind == ERR_NOT_FOUND ? 0 : -1;
	pool->variant = variant.digest;
	pool->order = order_of(&variant, &settings->size);
	pool->order.count = settings->is_enabled ? (uint64_t)settings->target : 0;
	pool->order.is_optional = pool->origin == POOL_BY_DEMAND;
	control->node->ops->count_spares(control->node, &pool->order, &pool->tally);
	return 0;
}

static int visit_one(struct control *control, struct pool_status pool, pool_visitor *visit,
		     void *context, struct error *err)
{
	if (settle(control, &pool, err) < 0)
		return -1;
	if (pool.origin == POOL_BY_API || pool.order.count)
		visit(context, &pool);
	return 0;
}

static int find_seeds_pool(struct control *control, struct warm_pool *pool, struct error *err)
{
	scoped(template) seed = { 0 };
	if (template_find(control->db, &(struct owner){ SHARED_OWNER }, SEED_TEMPLATE, &seed, err) <
	    0)
		return err->kind == ERR_NOT_FOUND ? 0 : -1;
	struct resources size = resources_or_default(&seed.size);
	*pool = pool_of(&seed, &(struct template_ref){ .tag = LATEST_TAG }, &size);
	pool->target = (int64_t)control->options.pool_size;
	return 0;
}

/* One create is no trend. */
static int64_t target_of(const struct control *control, const struct demand *demand)
{
	int64_t now = now_ms(), wanted = now - demand->peaked_at < DEMAND_REMEMBERED
						 ? demand->peak
						 : demand->in_window;
	if (demand->creates < 2 || now - demand->created_at >= DEMAND_REMEMBERED)
		return 0;
	return lesser(wanted, DEMAND_TIMES_FLAG * (int64_t)control->options.pool_size);
}

int pools_visit(struct control *control, pool_visitor *visit, void *context, struct error *err)
{
	struct pool_status seeds = { .origin = POOL_BY_FLAG };
	scoped(records) stored = { 0 };
	if (find_seeds_pool(control, &seeds.settings, err) < 0 ||
	    visit_one(control, seeds, visit, context, err) < 0 ||
	    warm_pool_list(control->db, &stored, err) < 0)
		return -1;
	for (size_t i = 0; i < stored.count; i++)
		if (visit_one(control,
			      (struct pool_status){ ((struct warm_pool *)stored.items)[i],
						    POOL_BY_API },
			      visit, context, err) < 0)
			return -1;
	FOREACH(demand, demands) {
		demand->pool.target = target_of(control, demand);
		if (demand->pool.target &&
		    visit_one(control, (struct pool_status){ demand->pool, POOL_BY_DEMAND }, visit,
			      context, err) < 0)
			return -1;
	}
	return 0;
}

static void add_order(void *orders, const struct pool_status *pool)
{
	if (pool->order.count)
		buffer_add(orders, bytes_of(&pool->order, sizeof(pool->order)));
}

/* A pool that was asked for has its files fetched; one by demand has them already. */
static bool is_at_hand(struct control *control, const struct spare_order *order)
{
	struct depot *depot = control->cluster->depot;
	struct error err;
	if (order->is_optional || !control->cluster->is_stocked)
		return depot_has_image(order->image.hex) &&
		       (!order->snapshot[0] || depot_has_snapshot(order->snapshot));
	if (depot_get_image(depot, order->image.hex, &err) == 0 &&
	    (!order->snapshot[0] || depot_get_snapshot(depot, order->snapshot, &err) == 0))
		return true;
	log_warning("fetch the template of a warm pool: %s", err.text);
	return false;
}

static void review(struct control *control)
{
	scoped(buffer) wanted = { 0 }, possible = { 0 };
	struct error err;
	if (membership_check_open(control, &err) == 0 && !control->draining &&
	    pools_visit(control, add_order, &wanted, &err) < 0) {
		if (err.kind != ERR_UNAVAILABLE)
			log_warning("review the warm pools: %s", err.text);
		return;
	}
	const struct spare_order *orders = (const void *)wanted.at;
	for (size_t i = 0; i < wanted.len / sizeof(*orders); i++)
		if (!control->cluster || is_at_hand(control, &orders[i]))
			buffer_add(&possible, bytes_of(&orders[i], sizeof(*orders)));
	buffer_drop(&control->spare_orders, SIZE_MAX);
	buffer_add(&control->spare_orders, buffer_bytes(&possible));
	control->node->ops->stock(control->node, (const void *)buffer_text(&possible),
				  possible.len / sizeof(*orders));
}

static struct round reviewing;

static void review_forever(void *arg)
{
	struct control *control = arg;
	for (;;) {
		review(control);
		round_await(&reviewing, control->cluster ? CLUSTER_REVIEWED_EVERY : REVIEWED_EVERY);
	}
}

void pools_review_soon(void)
{
	round_hasten(&reviewing);
}

static void apply_change(struct control *control)
{
	if (control->cluster)
		members_tell(control, EVERY_MEMBER, NOTICE_POOLS, "");
	else
		review(control);
}

int pools_start(struct control *control, struct error *err)
{
	return fiber_spawn(review_forever, control, err);
}

static bool is_remembered(const struct demand *demand)
{
	return demand->creates && now_ms() - demand->created_at < DEMAND_REMEMBERED;
}

static size_t places_of(const char *org_id)
{
	size_t count = 0;
	FOREACH(demand, demands)
		count += is_remembered(demand) && text_equal(demand->org_id, org_id);
	return count;
}

/* Its own; else a free one; else the stalest of the organisation that has the most. */
static struct demand *place_for(const struct warm_pool *pool)
{
	struct demand *best = demands;
	size_t best_rank = 0;
	FOREACH(other, demands) {
		if (is_same(&other->pool, pool))
			return other;
		size_t rank = is_remembered(other) ? places_of(other->org_id) : SIZE_MAX;
		if (rank > best_rank ||
		    (rank == best_rank && other->created_at < best->created_at)) {
			best = other;
			best_rank = rank;
		}
	}
	return best;
}

void pools_note_demand(const struct template *template, const struct template_ref *ref,
		       const struct sandbox *created)
{
	struct warm_pool pool = pool_of(template, ref, &created->resolved);
	struct demand *demand = place_for(&pool);
	int64_t now = now_ms();
	if (!is_same(&demand->pool, &pool) || !is_remembered(demand)) {
		*demand = (struct demand){ pool };
		text_copy(demand->org_id, created->org_id);
	}
	if (now - demand->window_began_at >= DEMAND_WINDOW) {
		demand->window_began_at = now;
		demand->in_window = 0;
	}
	demand->creates++;
	demand->created_at = now;
	if (++demand->in_window >= demand->peak || now - demand->peaked_at >= DEMAND_REMEMBERED) {
		demand->peak = demand->in_window;
		demand->peaked_at = now;
	}
}

void pools_claim(struct control *control, const struct variant *variant, struct sandbox *sandbox)
{
	struct spare_order order = order_of(variant, &sandbox->resolved);
	struct id id;
	bool found = control->node->ops->claim(control->node, &order, &id);
	census_note_claim(found);
	if (!found)
		return;
	text_copy(sandbox->place, sandbox->id);
	text_copy(sandbox->id, id.text);
}

static int store(struct db *db, struct warm_pool *pool, struct error *err)
{
	scoped(records) stored = { 0 };
	if (warm_pool_list(db, &stored, err) < 0)
		return -1;
	const struct warm_pool *others = stored.items;
	size_t place = 0;
	while (place < stored.count && !is_same(&others[place], pool))
		place++;
	if (place == POOLS_MAX)
		return error_set(err, ERR_CONFLICT, "there may be %d warm pools", POOLS_MAX);
	text_copy(pool->id, place < stored.count ? others[place].id : id_new("pool_").text);
	return warm_pool_put(db, pool, err);
}

int pools_put(struct control *control, const struct caller *caller, const struct template_ref *ref,
	      struct pool_status *pool, struct error *err)
{
	scoped(transaction) transaction = { 0 };
	scoped(template) template = { 0 };
	scoped(variant) variant = { 0 };
	const struct warm_pool wish = pool->settings;
	struct resources size;
	if (check_resources(&wish.size, err) < 0 ||
	    check_range("target_ready_slots", wish.target, 0, TARGET_MAX, err) < 0 ||
	    transaction_begin(&transaction, control->db, DURABLE, err) < 0 ||
	    templates_resolve(control, caller->org_id, &caller->scope, ref, &template, &variant,
			      err) < 0 ||
	    templates_settle_size(&template, &variant, &wish.size, &size, err) < 0)
		return -1;
	struct node_info node;
	control_describe_node(control, &node);
	if (node.ready && !variant.snapshot_id[0] && check_vcpus(size.vcpu, node.cpus, err) < 0)
		return -1;
	*pool = (struct pool_status){ pool_of(&template, ref, &size), POOL_BY_API };
	pool->settings.target = wish.target;
	pool->settings.is_enabled = wish.is_enabled;
	if (store(control->db, &pool->settings, err) < 0 ||
	    transaction_commit(&transaction, err) < 0)
		return -1;
	apply_change(control);
	return settle(control, pool, err);
}

int pools_delete(struct control *control, const char *id, struct error *err)
{
	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, control->db, DURABLE, err) < 0 ||
	    warm_pool_remove(control->db, id, err) < 0 || transaction_commit(&transaction, err) < 0)
		return -1;
	apply_change(control);
	return 0;
}

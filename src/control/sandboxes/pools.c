#include "control/sandboxes/pools.h"

#include "base/alloc.h"
#include "base/log.h"
#include "base/ticker.h"
#include "control/common/counters.h"
#include "control/common/limits.h"
#include "control/sandboxes/demand.h"

#define POOLS_MAX 64
#define DEMAND_TIMES_FLAG 4 /* at most */

#define POOLS_LOCK "warm pools"

struct pools {
	struct pools_options options;
	struct demands demands;
	struct buffer orders; /* of struct spare_order */
	int64_t review_ms;    /* 0 until it is started */
	struct ticker reviews;
	bool is_closed;
};

struct pools *pools_new(const struct pools_options *options)
{
	struct pools *pools = xzalloc(sizeof(*pools));
	pools->options = *options;
	return pools;
}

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

static struct spare_order order_of(const struct variant *variant, const struct resources *size)
{
	struct spare_order order = { variant->image };
	order.size = vm_size_of(variant->snapshot_id[0] ? &variant->size : size);
	text_copy(order.snapshot, variant->snapshot_id);
	return order;
}

/* Fills in a status from its settings and its origin. */
static int complete_status(struct pools *pools, struct pool_status *pool, struct error *err)
{
	const struct warm_pool *settings = &pool->settings;
	scoped(variant) variant = { 0 };
	if (templates_resolve_tag(pools->options.templates, settings->template_id, settings->tag,
				  settings->hex_prefix, &variant, err) < 0)
		return err->kind == ERR_NOT_FOUND ? 0 : -1;
	pool->variant = variant.digest;
	pool->order = order_of(&variant, &settings->size);
	pool->order.count = settings->is_enabled ? (uint64_t)settings->target : 0;
	pool->order.is_optional = pool->origin == POOL_BY_DEMAND;
	struct node *node = pools->options.node;
	node->ops->count_spares(node, &pool->order, &pool->counts);
	return 0;
}

static int visit_one(struct pools *pools, const struct warm_pool *settings, enum pool_origin origin,
		     pool_visitor *visit, void *context, struct error *err)
{
	struct pool_status pool = { *settings, origin };
	if (complete_status(pools, &pool, err) < 0)
		return -1;
	if (origin == POOL_BY_API || pool.order.count)
		visit(context, &pool);
	return 0;
}

static int find_seed_pool(struct pools *pools, struct warm_pool *pool, struct error *err)
{
	const struct owner shared = { SHARED_OWNER };
	scoped(template) seed = { 0 };
	if (template_find(pools->options.db, &shared, SEED_TEMPLATE, &seed, err) < 0)
		return err->kind == ERR_NOT_FOUND ? 0 : -1;
	struct resources size = resources_or_default(&seed.size);
	*pool = pool_of(&seed, &(struct template_ref){ .tag = LATEST_TAG }, &size);
	pool->target = (int64_t)pools->options.seed_spares;
	return 0;
}

int pools_visit(struct pools *pools, pool_visitor *visit, void *context, struct error *err)
{
	struct warm_pool seed = { 0 };
	if (find_seed_pool(pools, &seed, err) < 0 ||
	    visit_one(pools, &seed, POOL_BY_FLAG, visit, context, err) < 0)
		return -1;

	scoped(records) stored = { 0 };
	if (warm_pool_list(pools->options.db, &stored, err) < 0)
		return -1;
	const struct warm_pool *requested = stored.items;
	for (size_t i = 0; i < stored.count; i++)
		if (visit_one(pools, &requested[i], POOL_BY_API, visit, context, err) < 0)
			return -1;

	int64_t most = DEMAND_TIMES_FLAG * (int64_t)pools->options.seed_spares;
	FOREACH(demand, pools->demands.slots) {
		struct warm_pool pool = demand->pool;
		pool.target = lesser(demand_for_spares(demand), most);
		if (pool.target && visit_one(pools, &pool, POOL_BY_DEMAND, visit, context, err) < 0)
			return -1;
	}
	return 0;
}

static void add_order(void *orders, const struct pool_status *pool)
{
	if (pool->order.count)
		buffer_add(orders, bytes_of(&pool->order, sizeof(pool->order)));
}

static int list_orders(struct pools *pools, struct buffer *orders, struct error *err)
{
	struct handoff *handoff = pools->options.handoff;
	if (pools->is_closed || handoff->ops->check_accepting(handoff, err) < 0)
		return 0;
	scoped(buffer) wanted = { 0 };
	if (pools_visit(pools, add_order, &wanted, err) < 0)
		return -1;
	const struct spare_order *each = (const void *)wanted.at;
	for (size_t i = 0; i < wanted.len / sizeof(*each); i++)
		if (handoff->ops->prepare_spare(handoff, &each[i]))
			buffer_add(orders, bytes_of(&each[i], sizeof(*each)));
	return 0;
}

const struct spare_order *pools_orders(const struct pools *pools, size_t *count)
{
	*count = pools->orders.len / sizeof(struct spare_order);
	return (const void *)buffer_text(&pools->orders);
}

static void review(struct pools *pools)
{
	scoped(buffer) orders = { 0 };
	struct error err;
	if (list_orders(pools, &orders, &err) < 0) {
		if (err.kind != ERR_UNAVAILABLE)
			log_warning("review the warm pools: %s", err.text);
		return;
	}
	buffer_drop(&pools->orders, SIZE_MAX);
	buffer_add(&pools->orders, buffer_bytes(&orders));
	struct node *node = pools->options.node;
	node->ops->order_spares(node, (const void *)buffer_text(&orders),
				orders.len / sizeof(struct spare_order));
}

static void review_forever(void *arg)
{
	struct pools *pools = arg;
	for (;;) {
		review(pools);
		ticker_wait(&pools->reviews, pools->review_ms);
	}
}

int pools_start(struct pools *pools, int64_t review_ms, struct error *err)
{
	pools->review_ms = review_ms;
	return fiber_spawn(review_forever, pools, err);
}

void pools_review_soon(struct pools *pools)
{
	ticker_hasten(&pools->reviews);
}

void pools_close(struct pools *pools)
{
	pools->is_closed = true;
}

void pools_note_create(struct pools *pools, const struct template *template,
		       const struct template_ref *ref, const struct sandbox *created)
{
	struct warm_pool pool = pool_of(template, ref, &created->resolved);
	demands_note(&pools->demands, &pool, created->org_id);
}

void pools_claim(struct pools *pools, const struct variant *variant, struct sandbox *sandbox)
{
	struct node *node = pools->options.node;
	struct spare_order order = order_of(variant, &sandbox->resolved);
	struct id id;
	bool is_claimed = node->ops->claim(node, &order, &id);
	counters_note_claim(is_claimed);
	if (!is_claimed)
		return;
	/* Lists are in order of id, and the spare's id is older than the sandbox. */
	text_copy(sandbox->place, sandbox->id);
	text_copy(sandbox->id, id.text);
}

static int store(struct db *db, struct warm_pool *pool, struct error *err)
{
	scoped(records) stored = { 0 };
	if (warm_pool_list(db, &stored, err) < 0)
		return -1;
	const struct warm_pool *others = stored.items;
	for (size_t i = 0; i < stored.count; i++) {
		if (warm_pools_match(&others[i], pool)) {
			text_copy(pool->id, others[i].id);
			return warm_pool_put(db, pool, err);
		}
	}
	if (stored.count >= POOLS_MAX)
		return error_set(err, ERR_CONFLICT, "there may be %d warm pools", POOLS_MAX);
	text_copy(pool->id, id_new("pool_").text);
	return warm_pool_put(db, pool, err);
}

static int commit_change(struct pools *pools, struct transaction *transaction, struct error *err)
{
	if (transaction_commit(transaction, err) < 0)
		return -1;
	peers_notify(pools->options.peers, NOTICE_POOLS_CHANGED, "");
	if (pools->review_ms)
		review(pools);
	return 0;
}

int pools_put(struct pools *pools, const struct caller *caller, const struct template_ref *ref,
	      struct pool_status *pool, struct error *err)
{
	const struct warm_pool wanted = pool->settings;
	if (check_resources(&wanted.size, err) < 0 ||
	    schema_check_integer(&pool_target_schema, "target_ready_slots", wanted.target, err) < 0)
		return -1;

	scoped(transaction) transaction = { 0 };
	scoped(template) template = { 0 };
	scoped(variant) variant = { 0 };
	struct resources size;
	if (transaction_begin(&transaction, pools->options.db, DURABLE, POOLS_LOCK, err) < 0 ||
	    templates_resolve(pools->options.templates, caller->org_id, &caller->scope, ref,
			      &template, &variant, err) < 0 ||
	    templates_resolve_size(&template, &variant, &wanted.size, &size, err) < 0)
		return -1;
	struct node_info info;
	pools->options.node->ops->describe(pools->options.node, &info);
	struct vm_size spare_size = vm_size_of(&size);
	if (!variant.snapshot_id[0] && ceilings_check(&info.ceilings, &spare_size, err) < 0)
		return -1;

	*pool = (struct pool_status){ pool_of(&template, ref, &size), POOL_BY_API };
	pool->settings.target = wanted.target;
	pool->settings.is_enabled = wanted.is_enabled;
	if (store(pools->options.db, &pool->settings, err) < 0 ||
	    commit_change(pools, &transaction, err) < 0)
		return -1;
	return complete_status(pools, pool, err);
}

int pools_delete(struct pools *pools, const char *id, struct error *err)
{
	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, pools->options.db, DURABLE, POOLS_LOCK, err) < 0 ||
	    warm_pool_remove(pools->options.db, id, err) < 0)
		return -1;
	return commit_change(pools, &transaction, err);
}

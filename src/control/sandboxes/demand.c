#include "control/sandboxes/demand.h"

#include "base/clock.h"

#define WINDOW SECONDS(10)
#define REMEMBERED MINUTES(5)

bool warm_pools_match(const struct warm_pool *a, const struct warm_pool *b)
{
	return text_equal(a->template_id, b->template_id) && text_equal(a->tag, b->tag) &&
	       text_equal(a->hex_prefix, b->hex_prefix) &&
	       memcmp(&a->size, &b->size, sizeof(a->size)) == 0;
}

static bool is_remembered(const struct demand *demand)
{
	return demand->creates && now_ms() - demand->created_at < REMEMBERED;
}

static bool peak_is_remembered(const struct demand *demand)
{
	return now_ms() - demand->peaked_at < REMEMBERED;
}

int64_t demand_for_spares(const struct demand *demand)
{
	if (demand->creates < 2 || !is_remembered(demand)) /* one create is no trend */
		return 0;
	return peak_is_remembered(demand) ? demand->peak : demand->in_window;
}

static size_t count_slots_of(const struct demands *demands, const char *org_id)
{
	size_t count = 0;
	FOREACH(demand, demands->slots)
		count += is_remembered(demand) && text_equal(demand->org_id, org_id);
	return count;
}

/* The pool's own slot; else a free one; else the stalest of the organisation that has the most. */
static struct demand *slot_for(struct demands *demands, const struct warm_pool *pool)
{
	struct demand *best = demands->slots;
	size_t best_rank = 0;
	FOREACH(other, demands->slots) {
		if (warm_pools_match(&other->pool, pool))
			return other;
		size_t rank =
			is_remembered(other) ? count_slots_of(demands, other->org_id) : SIZE_MAX;
		if (rank > best_rank ||
		    (rank == best_rank && other->created_at < best->created_at)) {
			best = other;
			best_rank = rank;
		}
	}
	return best;
}

void demands_note(struct demands *demands, const struct warm_pool *pool, const char *org_id)
{
	struct demand *demand = slot_for(demands, pool);
	int64_t now = now_ms();
	if (!warm_pools_match(&demand->pool, pool) || !is_remembered(demand)) {
		*demand = (struct demand){ *pool };
		text_copy(demand->org_id, org_id);
	}
	if (now - demand->window_began_at >= WINDOW) {
		demand->window_began_at = now;
		demand->in_window = 0;
	}
	demand->creates++;
	demand->created_at = now;
	demand->in_window++;
	if (demand->in_window >= demand->peak || !peak_is_remembered(demand)) {
		demand->peak = demand->in_window;
		demand->peaked_at = now;
	}
}

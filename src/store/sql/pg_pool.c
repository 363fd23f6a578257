#include "store/sql/pg_pool.h"

#include "store/sql/pg_dial.h"

#define IDLE_MS SECONDS(15)
#define SERVER_FULL_MS SECONDS(5)

/* Closes the links that have been idle for long, but for one. */
static void trim(void *arg)
{
	struct pg_pool *pool = arg;
	while (pool->idle_count > 1) {
		int64_t left = pool->idle[0].since + IDLE_MS - now_ms();
		if (left > 0) {
			fiber_sleep(left);
			continue;
		}
		pg_link_free(pool->idle[0].link);
		pool->idle_count--;
		memmove(pool->idle, pool->idle + 1, pool->idle_count * sizeof(*pool->idle));
	}
	pool->is_trimming = false;
}

static struct pg_link *take_idle(struct pg_pool *pool)
{
	while (pool->idle_count) {
		owned(pg_link) link = pool->idle[--pool->idle_count].link;
		if (pg_link_usable(link, pool->server->outage_at))
			return take(link);
	}
	return NULL;
}

/* If the server has no room for another connection, those that we have must do. */
static struct pg_link *borrow(struct pg_pool *pool, struct error *err)
{
	while (pg_server_check_up(pool->server, err) == 0) {
		struct pg_link *link = take_idle(pool);
		if (link)
			return link;
		if (pool->busy_count && now_ms() < pool->server_full_until) {
			waitq_wait_regardless(&pool->returned);
			continue;
		}
		link = pg_server_connect(pool->server, err);
		if (link)
			return link;
		bool has_links = pool->busy_count || pool->idle_count;
		if (err->cause != &pg_server_full || !has_links)
			return NULL;
		pool->server_full_until = deadline_in(SERVER_FULL_MS);
	}
	return NULL;
}

static void give_back(struct pg_pool *pool, struct pg_link *link)
{
	struct error harmless;
	waitq_wake(&pool->returned);
	if (pg_link_broken(link) || pool->idle_count == COUNT(pool->idle))
		pg_link_free(link);
	else
		pool->idle[pool->idle_count++] = (struct pg_idle_link){ link, now_ms() };
	if (pool->idle_count > 1 && !pool->is_trimming)
		pool->is_trimming = fiber_spawn(trim, pool, &harmless) == 0;
}

/* Whatever has silently cut one connection has probably cut the idle ones too. */
static void drop_idle(struct pg_pool *pool)
{
	while (pool->idle_count)
		pg_link_free(pool->idle[--pool->idle_count].link);
}

static int run_once(struct pg_pool *pool, const struct pg_request *request, bool *has_broken,
		    struct error *err)
{
	struct pg_link *link = borrow(pool, err);
	if (!link)
		return -1;
	pool->busy_count++;
	int result = pg_link_run(link, request, err);
	pool->busy_count--;
	*has_broken = pg_link_broken(link);
	give_back(pool, link);
	if (*has_broken)
		drop_idle(pool);
	return result;
}

int pg_pool_run(struct pg_pool *pool, const struct pg_request *request, struct error *err)
{
	if (pg_server_check_up(pool->server, err) < 0)
		return -1;
	HOLD_SEMAPHORE(&pool->slots);
	bool has_broken = false;
	if (run_once(pool, request, &has_broken, err) == 0)
		return 0;
	/* Only a read is tried again, because a write may have been carried out. */
	bool only_reads = text_after(request->statements[0].sql, "SELECT ");
	if (!has_broken || !only_reads)
		return -1;
	return run_once(pool, request, &has_broken, err);
}

void pg_pool_init(struct pg_pool *pool, struct pg_server *server)
{
	*pool = (struct pg_pool){ server, { .width = PG_POOL_SIZE } };
}

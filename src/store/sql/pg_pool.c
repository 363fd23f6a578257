#include "store/sql/pg_pool.h"

#include "store/sql/pg_dial.h"

#define LONE_STATEMENTS_MAX 4
#define IDLE_MS SECONDS(15)
#define IDLE_AT_POOLER_MS MINUTES(10) /* there a login costs far more than an idle link */
#define RETURN_AWAITED_MS 20
#define SERVER_FULL_MS SECONDS(5)
#define FIRST_PAUSE_MS 50
#define LONGEST_PAUSE_MS SECONDS(1)

/* Closes the links that have been idle for long, but for one. */
static void trim(void *arg)
{
	struct pg_pool *pool = arg;
	while (pool->idle_count > 1) {
		int64_t idle_ms = pool->server->liveness.is_pooled ? IDLE_AT_POOLER_MS : IDLE_MS;
		int64_t left = pool->idle[0].since + idle_ms - now_ms();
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

/* An interrupt does not end the pause, and stays set. */
static void pause_regardless(int64_t ms)
{
	bool was_interrupted = fiber_interrupted();
	fiber_clear_interrupt();
	fiber_sleep(ms);
	if (was_interrupted)
		fiber_interrupt(fiber_self());
}

/* Most statements end sooner than a login would. An interrupt stays set. */
static void await_return(struct pg_pool *pool, int64_t deadline)
{
	bool was_interrupted = fiber_interrupted();
	fiber_clear_interrupt();
	waitq_wait(&pool->returned, deadline);
	if (was_interrupted)
		fiber_interrupt(fiber_self());
}

static bool must_make_do(const struct pg_pool *pool)
{
	if (pool->busy_count + pool->connecting_count >= PG_POOL_SIZE)
		return true;
	return pool->busy_count && now_ms() < pool->server_full_until;
}

static struct pg_link *connect_one(struct pg_pool *pool, struct error *err)
{
	pool->connecting_count++;
	struct pg_link *link = pg_server_connect(pool->server, err);
	pool->connecting_count--;
	if (!link)
		waitq_wake(&pool->returned);
	return link;
}

/* If the server has no room for another connection, those that we have must do. With none, we wait
 * for room for as long as a statement may take. */
static struct pg_link *find_link(struct pg_pool *pool, struct error *err)
{
	int64_t deadline = deadline_in(PG_TIMEOUT_MS);
	int64_t may_grow_at = deadline_in(RETURN_AWAITED_MS);
	for (int64_t pause = FIRST_PAUSE_MS; pg_server_check_up(pool->server, err) == 0;) {
		struct pg_link *link = take_idle(pool);
		if (link)
			return link;
		if (must_make_do(pool)) {
			waitq_wait_regardless(&pool->returned);
			continue;
		}
		if (pool->busy_count && now_ms() < may_grow_at) {
			await_return(pool, may_grow_at);
			continue;
		}
		link = connect_one(pool, err);
		if (link)
			return link;
		if (err->cause != &pg_server_full || now_ms() >= deadline)
			return NULL;
		pool->server_full_until = deadline_in(SERVER_FULL_MS);
		if (!pool->busy_count && !pool->idle_count)
			pause_regardless(pause);
		pause = lesser(2 * pause, LONGEST_PAUSE_MS);
	}
	return NULL;
}

struct pg_link *pg_pool_borrow(struct pg_pool *pool, struct error *err)
{
	struct pg_link *link = find_link(pool, err);
	if (link)
		pool->busy_count++;
	return link;
}

/* Whatever has silently cut one connection has probably cut the idle ones too. */
static void drop_idle(struct pg_pool *pool)
{
	while (pool->idle_count)
		pg_link_free(pool->idle[--pool->idle_count].link);
}

void pg_pool_give_back(struct pg_pool *pool, struct pg_link *link)
{
	pool->busy_count--;
	waitq_wake(&pool->returned);
	if (pg_link_broken(link))
		drop_idle(pool);
	if (pg_link_broken(link) || pool->idle_count == COUNT(pool->idle))
		pg_link_free(link);
	else
		pool->idle[pool->idle_count++] = (struct pg_idle_link){ link, now_ms() };
	struct error harmless;
	if (pool->idle_count > 1 && !pool->is_trimming)
		pool->is_trimming = fiber_spawn(trim, pool, &harmless) == 0;
}

static int run_once(struct pg_pool *pool, const struct pg_request *request, bool *has_broken,
		    struct error *err)
{
	struct pg_link *link = pg_pool_borrow(pool, err);
	if (!link)
		return -1;
	int result = pg_link_run(link, request, err);
	*has_broken = pg_link_broken(link);
	pg_pool_give_back(pool, link);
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
	*pool = (struct pg_pool){ server, { .width = LONE_STATEMENTS_MAX } };
}

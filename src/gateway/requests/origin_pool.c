#include "gateway/requests/origin_pool.h"

#include <utlist.h>

#include "base/alloc.h"
#include "base/text.h"
#include "gateway/gateway.h"
#include "http/tls.h"

#define IDLE_MAX 16
#define OTHER_DIAL_TIMEOUT SECONDS(30)

struct origin {
	struct uplink *uplink;
	struct h2 *h2; /* or else `h1` is in use */
	struct h1_channel h1;
	unsigned users;
	struct origin *prev, *next;
};

static void origin_free(struct origin *origin)
{
	if (!origin)
		return;
	h2_free(origin->h2);
	h1_channel_clear(&origin->h1);
	uplink_close(origin->uplink);
	free(origin);
}
DEFINE_OWNED(origin, origin_free);

static void free_all(struct origin *list)
{
	while (list) {
		struct origin *origin = list;
		list = origin->next;
		origin_free(origin);
	}
}

void origin_pool_clear(struct origin_pool *pool)
{
	free_all(take(pool->origins));
}

static bool takes_requests(struct origin *origin)
{
	if (origin->uplink->cut)
		return false;
	if (origin->h2)
		return h2_takes_requests(origin->h2);
	return !origin->users && h1_channel_reusable(&origin->h1);
}

/* Freeing waits, so the connections that go are first taken off the list. */
static void prune(struct origin_pool *pool)
{
	struct origin *spent = NULL;
	struct origin *origin, *next;
	size_t idle = 0;
	DL_FOREACH_SAFE(pool->origins, origin, next)
	{
		if (origin->users)
			continue;
		if (takes_requests(origin) && idle < IDLE_MAX) {
			idle++;
			continue;
		}
		DL_DELETE(pool->origins, origin);
		LL_PREPEND(spent, origin);
	}
	free_all(spent);
}

/* An idle HTTP/1.1 connection must have no input. Asking the kernel costs a system call, which a
 * request that can be repeated does without. */
static bool is_quiet(struct stream *stream, bool can_be_repeated)
{
	if (can_be_repeated)
		return !stream_peek(stream).len;
	return stream_is_quiet(stream);
}

static struct origin *find_open(struct origin_pool *pool, const struct destination *to,
				bool by_name, bool can_be_repeated)
{
	for (struct origin *origin = pool->origins; origin; origin = origin->next) {
		const struct uplink *uplink = origin->uplink;
		if (!takes_requests(origin) || !text_equal(uplink->to.name, to->name))
			continue;
		if (by_name && !uplink->verdict.by_name)
			continue;
		if (origin->h2 || is_quiet(uplink->stream, can_be_repeated))
			return origin;
		origin->h1.keep_alive = false;
	}
	return NULL;
}

static struct origin *dial(struct origin_pool *pool, const struct destination *to,
			   struct verdict *verdict, struct error *err)
{
	bool over_tls = pool->flow->is_intercepted;
	owned(origin) origin = xzalloc(sizeof(*origin));
	origin->uplink = uplink_open_tcp(to, verdict, err);
	if (!origin->uplink)
		return NULL;
	if (over_tls && uplink_secure(origin->uplink, pool->prefer_http2, err) < 0)
		return NULL;

	struct stream *stream = origin->uplink->stream;
	origin->h1 = h1_channel_on(stream);
	bool is_http2 = pool->prefer_http2 && (!over_tls || tls_chose_http2(stream));
	pool->met_http1 = !is_http2;
	if (is_http2) {
		origin->h2 = h2_connect(stream, over_tls, err);
		if (!origin->h2)
			return NULL;
	}
	DL_PREPEND(pool->origins, origin);
	return take(origin);
}

static void check_out(struct origin_pool *pool, struct origin *origin, struct verdict *verdict,
		      struct pooled_connection *connection)
{
	origin->users++;
	*verdict = origin->uplink->verdict;
	*connection = (struct pooled_connection){
		.pool = pool,
		.origin = origin,
		.uplink = origin->uplink,
	};
	if (origin->h2) {
		connection->channel = h2_channel_open(origin->h2);
	} else {
		connection->channel = &origin->h1.channel;
		connection->h1 = &origin->h1;
	}
}

int origin_pool_acquire(struct origin_pool *pool, const struct destination *to,
			bool can_be_repeated, struct verdict *verdict,
			struct pooled_connection *connection, struct error *err)
{
	int64_t deadline = deadline_in(OTHER_DIAL_TIMEOUT);
	for (;;) {
		if (policy_judge(settings.policy, to, verdict, err) < 0)
			return -1;
		struct origin *open = find_open(pool, to, verdict->by_name, can_be_repeated);
		if (open) {
			check_out(pool, open, verdict, connection);
			connection->is_reused = true;
			return 0;
		}
		/* While one connection might do for all, only one request at a time dials. */
		if (!pool->dials || pool->met_http1)
			break;
		if (!waitq_wait(&pool->dial_ended, deadline))
			return error_set(err, ERR_TIMEOUT, "%s does not answer",
					 destination_host(to).text);
	}

	pool->dials++;
	struct origin *origin = dial(pool, to, verdict, err);
	pool->dials--;
	waitq_wake(&pool->dial_ended);
	if (!origin)
		return -1;
	check_out(pool, origin, verdict, connection);
	return 0;
}

void pooled_connection_release(struct pooled_connection *connection)
{
	struct pooled_connection ended = *connection;
	*connection = (struct pooled_connection){ 0 };
	if (!ended.origin)
		return;
	if (!ended.h1)
		h2_channel_close(ended.channel);
	ended.origin->users--;
	prune(ended.pool);
}

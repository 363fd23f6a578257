#include "gateway/origin_pool.h"

#include <utlist.h>

#include "base/alloc.h"
#include "base/text.h"
#include "gateway/gateway.h"
#include "http/tls.h"

#define IDLE_MAX 16

struct origin {
	struct uplink *uplink;
	struct h2 *h2;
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

static void free_all(struct origin *origin)
{
	for (struct origin *next; origin; origin = next) {
		next = origin->next;
		origin_free(origin);
	}
}

void origins_clear(struct origins *origins)
{
	free_all(take(origins->all));
}

static bool takes_requests(struct origin *origin)
{
	return !origin->uplink->cut &&
	       (origin->h2 ? h2_takes_requests(origin->h2)
			   : !origin->users && h1_channel_reusable(&origin->h1));
}

/* Freeing waits, so those that go are first taken off the list. */
static void prune(struct origins *origins)
{
	struct origin *spent = NULL, *origin, *next;
	size_t idle = 0;
	DL_FOREACH_SAFE(origins->all, origin, next)
	{
		if (!origin->users && (!takes_requests(origin) || ++idle > IDLE_MAX)) {
			DL_DELETE(origins->all, origin);
			LL_PREPEND(spent, origin);
		}
	}
	free_all(spent);
}

static struct origin *find_open(struct origins *origins, const struct destination *to, bool by_name,
				bool can_be_repeated)
{
	for (struct origin *origin = origins->all; origin; origin = origin->next) {
		const struct uplink *uplink = origin->uplink;
		if (!takes_requests(origin) || (by_name && !uplink->verdict.by_name) ||
		    !text_equal(uplink->to.name, to->name))
			continue;
		if (origin->h2 || (can_be_repeated ? !stream_peek(uplink->stream).len
						   : stream_is_quiet(uplink->stream)))
			return origin;
		origin->h1.keep_alive = false;
	}
	return NULL;
}

static struct origin *dial(struct origins *origins, const struct destination *to,
			   struct verdict *verdict, struct error *err)
{
	bool over_tls = origins->flow->is_intercepted;
	owned(origin) origin = xzalloc(sizeof(*origin));
	origin->uplink = uplink_open_tcp(to, verdict, err);
	if (!origin->uplink ||
	    (over_tls && uplink_secure(origin->uplink, origins->prefer_http2, err) < 0))
		return NULL;

	struct stream *stream = origin->uplink->stream;
	origin->h1 = h1_channel_on(stream);
	bool is_http2 = origins->prefer_http2 && (!over_tls || tls_chose_http2(stream));
	origins->met_http1 = !is_http2;
	origin->h2 = is_http2 ? h2_connect(stream, over_tls, err) : NULL;
	if (is_http2 && !origin->h2)
		return NULL;
	DL_PREPEND(origins->all, origin);
	return take(origin);
}

static int take_or_dial(struct origins *origins, const struct destination *to, bool can_be_repeated,
			bool may_dial, struct verdict *verdict, struct lease *lease,
			struct error *err)
{
	if (policy_judge(settings.policy, to, verdict, err) < 0)
		return -1;
	struct origin *open = find_open(origins, to, verdict->by_name, can_be_repeated);
	if (!open && !may_dial)
		return 0;
	struct origin *origin = open;
	if (!origin) {
		origins->dials++;
		origin = dial(origins, to, verdict, err);
		origins->dials--;
		waitq_wake(&origins->dial_ended);
	}
	if (!origin)
		return -1;

	origin->users++;
	*verdict = origin->uplink->verdict;
	*lease = (struct lease){
		.origins = origins,
		.origin = origin,
		.uplink = origin->uplink,
		.channel = origin->h2 ? h2_channel_open(origin->h2) : &origin->h1.channel,
		.h1 = origin->h2 ? NULL : &origin->h1,
		.is_reused = open,
	};
	return 0;
}

int lease_take(struct origins *origins, const struct destination *to, bool can_be_repeated,
	       struct verdict *verdict, struct lease *lease, struct error *err)
{
	/* While one connection might do for all, only one request at a time dials. */
	for (int64_t deadline = deadline_in(SECONDS(30));;) {
		bool may_dial = !origins->dials || origins->met_http1;
		if (take_or_dial(origins, to, can_be_repeated, may_dial, verdict, lease, err) < 0)
			return -1;
		if (lease->origin)
			return 0;
		if (!waitq_wait(&origins->dial_ended, deadline))
			return error_set(err, ERR_TIMEOUT, "%s does not answer",
					 destination_host(to).text);
	}
}

void lease_clear(struct lease *lease)
{
	struct lease ended = *lease;
	*lease = (struct lease){ 0 };
	if (!ended.origin)
		return;
	if (!ended.h1)
		h2_channel_close(ended.channel);
	ended.origin->users--;
	prune(ended.origins);
}

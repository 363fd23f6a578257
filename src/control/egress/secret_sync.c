#include "control/egress/secret_sync.h"

#include <uthash.h>

#include "base/alloc.h"
#include "base/clock.h"

#define NS_PER_MS 1000000
#define SWEPT_EVERY MINUTES(10)

/* A secret's token bucket, kept as the time at which it is full again. */
struct bucket {
	char secret_id[ID_SIZE];
	int64_t rate_requests, rate_seconds;
	int64_t full_at_ns;
	UT_hash_handle hh;
};

struct local_sync {
	struct secret_sync sync;
	struct bucket *buckets;
	int64_t next_sweep;
};

/* A full bucket says no more than a missing one. */
static void drop_full_buckets(struct local_sync *local)
{
	struct bucket *bucket = local->buckets;
	HASH_CLEAR(hh, local->buckets);
	while (bucket) {
		struct bucket *next = bucket->hh.next;
		if (bucket->full_at_ns < now_ms() * NS_PER_MS)
			free(bucket);
		else
			HASH_ADD_STR(local->buckets, secret_id, bucket);
		bucket = next;
	}
	local->next_sweep = deadline_in(SWEPT_EVERY);
}

static struct bucket *bucket_of(struct local_sync *local, const struct stored_secret *secret)
{
	struct bucket *bucket;
	HASH_FIND_STR(local->buckets, secret->id, bucket);
	if (!bucket) {
		bucket = xzalloc(sizeof(*bucket));
		text_copy(bucket->secret_id, secret->id);
		HASH_ADD_STR(local->buckets, secret_id, bucket);
	}
	if (bucket->rate_requests != secret->rate_requests ||
	    bucket->rate_seconds != secret->rate_seconds)
		bucket->full_at_ns = 0;
	bucket->rate_requests = secret->rate_requests;
	bucket->rate_seconds = secret->rate_seconds;
	return bucket;
}

static int take_turn(struct secret_sync *sync, const struct stored_secret *secret, int64_t *wait_ns,
		     struct error *err)
{
	struct local_sync *local = container_of(sync, struct local_sync, sync);
	if (now_ms() >= local->next_sweep)
		drop_full_buckets(local);

	struct bucket *bucket = bucket_of(local, secret);
	int64_t now = now_ms() * NS_PER_MS;
	int64_t window = SECONDS(secret->rate_seconds) * NS_PER_MS;
	int64_t full_at = greater(bucket->full_at_ns, now) + window / secret->rate_requests;
	*wait_ns = greater(full_at - now - window, 0);
	if (!*wait_ns)
		bucket->full_at_ns = full_at;
	return 0;
}

static int record_withdrawal(struct secret_sync *sync, struct error *err)
{
	return 0;
}

static void note_use(struct secret_sync *sync)
{
}

static bool is_out_of_touch(struct secret_sync *sync)
{
	return false;
}

struct secret_sync *secret_sync_new_local(void)
{
	static const struct secret_sync_ops ops = {
		.take_turn = take_turn,
		.record_withdrawal = record_withdrawal,
		.note_use = note_use,
		.is_out_of_touch = is_out_of_touch,
	};
	struct local_sync *local = xzalloc(sizeof(*local));
	/* Every change passes through this process and empties the caches, so they may live long.
	 */
	local->sync = (struct secret_sync){ &ops, .cache_ms = HOURS(24) };
	return &local->sync;
}

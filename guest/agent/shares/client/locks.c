#include "agent/shares/client/locks.h"

#include <utlist.h>

#include "agent/shares/client/cache.h"
#include "agent/shares/client/handles.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "wire/lock_ranges.h"

/* The server never waits for a lock, so a request that may wait is repeated. */
#define FIRST_RETRY_WAIT 4
#define RETRY_DOUBLINGS_MAX 5U

struct held_lock {
	uint64_t owner;
	bool is_flock;
	uint64_t handle; /* through which it was last taken */
	struct lock_ranges ranges;
	struct held_lock *prev, *next;
};

static const struct lock_range whole_file_unlocked = { 0, INT64_MAX, F_UNLCK };

static struct held_lock *find_held(const struct node *node, uint64_t owner, bool is_flock)
{
	for (struct held_lock *held = node->locks; held; held = held->next)
		if (held->owner == owner && held->is_flock == is_flock)
			return held;
	return NULL;
}

static void remove_held(struct node *node, struct held_lock *held)
{
	DL_DELETE(node->locks, held);
	lock_ranges_clear(&held->ranges);
	free(held);
}

static void record(struct node *node, const struct fuse_lk_in *in, const struct lock_range *range)
{
	bool is_flock = in->lk_flags & FUSE_LK_FLOCK;
	struct held_lock *held = find_held(node, in->owner, is_flock);
	if (!held) {
		held = xzalloc(sizeof(*held));
		*held = (struct held_lock){ in->owner, is_flock };
		DL_APPEND(node->locks, held);
	}
	if (range->type != F_UNLCK)
		held->handle = in->fh;
	lock_ranges_apply(&held->ranges, range);
	if (!held->ranges.count)
		remove_held(node, held);
}

static struct lock_range range_of(const struct fuse_lk_in *in)
{
	return (struct lock_range){ in->lk.start, in->lk.end, in->lk.type };
}

static struct fuse_lk_in request_for(const struct held_lock *held, const struct lock_range *range)
{
	return (struct fuse_lk_in){
		.fh = held->handle,
		.owner = held->owner,
		.lk = { range->first, range->last, (uint32_t)range->type },
		.lk_flags = held->is_flock ? FUSE_LK_FLOCK : 0,
	};
}

static int put_lock(struct call *call, struct buffer *fields)
{
	const struct fuse_lk_in *in = ARGUMENTS(call, fuse_lk_in);
	struct lock_range range = range_of(in);
	field_put_u64(fields, SF_OWNER, in->owner);
	field_put_u64(fields, SF_IS_FLOCK, in->lk_flags & FUSE_LK_FLOCK);
	field_put_struct(fields, SF_RANGE, &range);
	return 0;
}

static int encode_lock(struct call *call, struct buffer *fields)
{
	const struct fuse_lk_in *in = ARGUMENTS(call, fuse_lk_in);
	if (in->lk.type != F_UNLCK && handle_is_lost(call_node(call), in->fh))
		return EIO;
	return put_lock(call, fields);
}

static void finish_lock(struct call *call, const struct reply *reply)
{
	const struct fuse_lk_in *in = ARGUMENTS(call, fuse_lk_in);
	struct lock_range range = range_of(in);
	if (!reply->errnum || range.type == F_UNLCK)
		record(call_node(call), in, &range);
	else if (in->lk_flags & FUSE_LK_FLOCK) /* flock(2) gives up the old lock first */
		record(call_node(call), in, &whole_file_unlocked);

	bool waits = call->request->head.opcode == FUSE_SETLKW;
	int64_t pause = FIRST_RETRY_WAIT << lesser(call->tries, RETRY_DOUBLINGS_MAX);
	if (reply->errnum == EAGAIN && waits)
		calls_retry_at(call, deadline_in(pause));
	else if (reply->errnum || range.type == F_UNLCK)
		kernel_fail(call->request, reply->errnum);
	else /* the new holder sees all that the last one has done */
		cache_reply_when_current(call, bytes_of("", 0));
}

const struct operation lock_operation = { SHARE_LOCK, encode_lock, finish_lock };

static void finish_test_lock(struct call *call, const struct reply *reply)
{
	struct lock_range range;
	if (!field_get_struct(reply->fields, SF_RANGE, &range)) {
		kernel_fail(call->request, reply->errnum ?: EIO);
		return;
	}
	const struct fuse_lk_out in_the_way = { { range.first, range.last, (uint32_t)range.type } };
	kernel_reply(call->request, BYTES_OF(in_the_way));
}

const struct operation test_lock_operation = { SHARE_TEST_LOCK, encode_lock, finish_test_lock };

static void finish_unlock(struct call *call, const struct reply *reply)
{
	kernel_fail(call->request, 0);
}

/* The kernel's request `unique`, unless that is 0, is answered once the server has done it. */
static void unlock(struct node *node, struct held_lock *held, uint64_t unique)
{
	static const struct operation operation = { SHARE_LOCK, put_lock, finish_unlock };
	struct fuse_lk_in in = request_for(held, &whole_file_unlocked);
	struct kernel_request *request = kernel_request_new(node->id, BYTES_OF(in));
	request->head.unique = unique;
	calls_add(&operation, request);
	remove_held(node, held);
}

void serve_flush(struct kernel_request *request)
{
	const struct fuse_flush_in *in = (const void *)request->arguments;
	struct node *node = node_find(request->head.nodeid);
	struct held_lock *held = find_held(node, in->lock_owner, false);
	if (held)
		unlock(node, held, request->head.unique);
	else
		kernel_fail(request, 0);
	free(request);
}

void locks_release_handle(struct node *node, uint64_t handle)
{
	for (struct held_lock *held = node->locks, *next; held; held = next) {
		next = held->next;
		if (held->handle == handle)
			unlock(node, held, 0);
	}
}

static void lose_locks(struct node *node)
{
	while (node->locks)
		unlock(node, node->locks, 0);
	node_lose_handles(node);
	cache_drop_file(node);
}

static void finish_reclaim(struct call *call, const struct reply *reply)
{
	struct node *node = call_node(call);
	if (node && reply->errnum)
		lose_locks(node);
}

static void finish_comparing(struct call *call, const struct reply *reply)
{
	struct node *node = call_node(call);
	if (node && !have_same_contents(&node->attributes, &reply->attributes))
		lose_locks(node);
}

void locks_reclaim(const struct node *node)
{
	static const struct operation reclaim = { SHARE_LOCK, put_lock, finish_reclaim };
	static const struct operation compare = { SHARE_DESCRIBE, NULL, finish_comparing };
	for (const struct held_lock *held = node->locks; held; held = held->next) {
		for (size_t i = 0; i < held->ranges.count; i++) {
			struct fuse_lk_in in = request_for(held, &held->ranges.items[i]);
			calls_add_recovery(&reclaim, node->id, BYTES_OF(in));
		}
	}
	if (node->locks)
		calls_add_recovery(&compare, node->id, bytes_of("", 0));
}

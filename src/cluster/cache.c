#include "cluster/cache.h"

#include "base/log.h"
#include "node/storage/disk_room.h"
#include "store/tables/sandboxes/snapshots.h"

enum standing {
	STANDING_FAILED = -1,
	ONLY_COPY, /* or in use, and so no part of the cache */
	CACHED,
	OF_RESIDENT, /* a reference that shares most of its blocks with a sandbox here */
	USELESS,
};

struct round {
	const struct cache *cache;
	struct db *db;
	struct strings last_archives; /* of this node's sandboxes; sorted */
	struct copies copies;         /* from the least recently used */
};

static void round_clear(struct round *round)
{
	strings_clear(&round->last_archives);
	copies_clear(&round->copies);
}

/* A sandbox that has left may come back, and one that is being copied ahead is about to come. */
static enum standing judge_reference(const struct round *round, const struct copy *copy,
				     struct error *err)
{
	if (strings_contain_sorted(&round->last_archives, copy->name))
		return OF_RESIDENT;
	scoped(sandbox) owner = { 0 };
	if (sandbox_find(round->db, copy->owner.text, &owner, err) < 0)
		return err->kind == ERR_NOT_FOUND ? USELESS : STANDING_FAILED;
	if (!text_equal(owner.node_id, round->cache->operations->node_id))
		return CACHED;
	/* The download of a sandbox that has just come starts from it. */
	return owner.archive[0] && !remote_store_has_reference(owner.last_archive) ? CACHED
										   : USELESS;
}

static enum standing judge_snapshot(const struct round *round, const struct copy *copy,
				    struct error *err)
{
	scoped(snapshot) snapshot = { 0 };
	if (snapshot_find(round->db, copy->name, &snapshot, err) < 0)
		return err->kind == ERR_NOT_FOUND ? ONLY_COPY : STANDING_FAILED;
	bool is_uploaded = snapshot.state == SNAPSHOT_READY && !snapshot.is_local &&
			   snapshot.tier != TIER_FORK;
	return is_uploaded ? CACHED : ONLY_COPY;
}

static bool is_at_rest_here(const struct round *round, const struct sandbox *sandbox)
{
	return sandbox->archive[0] &&
	       text_equal(sandbox->node_id, round->cache->operations->node_id);
}

static enum standing judge(const struct round *round, const struct copy *copy, struct error *err)
{
	if (copy->kind == COPY_OF_IMAGE)
		return inventory_is_seed(round->cache->inventory, copy->name) ? ONLY_COPY : CACHED;
	if (copy->kind == COPY_OF_SNAPSHOT)
		return judge_snapshot(round, copy, err);
	if (copy->kind == COPY_AS_REFERENCE)
		return judge_reference(round, copy, err);
	scoped(sandbox) sandbox = { 0 };
	if (sandbox_find(round->db, copy->name, &sandbox, err) < 0)
		return err->kind == ERR_NOT_FOUND ? ONLY_COPY : STANDING_FAILED;
	return is_at_rest_here(round, &sandbox) ? CACHED : ONLY_COPY;
}

static bool is_recently_used(const struct cache *cache, const char *name)
{
	return now_ms() - remote_store_last_use(cache->remote, name) < cache->kept_for_ms;
}

/* A wake that began meanwhile would go on to run the only copy, so nothing may wait between the
 * last look and the removal. */
static enum lookup evict_machine(const struct round *round, const char *id, struct error *err)
{
	const struct cache *cache = round->cache;
	struct change_mark mark = notifier_mark(cache->operations->notifier, id);
	scoped(sandbox) sandbox = { 0 };
	if (sandbox_find(round->db, id, &sandbox, err) < 0)
		return err->kind == ERR_NOT_FOUND ? LOOKUP_ABSENT : LOOKUP_FAILED;
	if (!is_at_rest_here(round, &sandbox))
		return LOOKUP_ABSENT;
	enum lookup stored = remote_store_check(cache->remote, sandbox.archive, err);
	if (stored != LOOKUP_FOUND)
		return stored;
	if (change_mark_is_stale(mark) || runners_is_busy(cache->operations->runners, id))
		return LOOKUP_ABSENT;
	if (remote_store_drop_machine(id, err) < 0)
		return LOOKUP_FAILED;
	if (remote_store_drop_reference(sandbox.archive, err) < 0)
		return LOOKUP_FAILED;
	return LOOKUP_FOUND;
}

static enum lookup evict_image(const struct cache *cache, const char *digest, struct error *err)
{
	enum lookup dropped = images_drop_copy(cache->images, digest, err);
	if (dropped == LOOKUP_FOUND)
		inventory_remove(cache->inventory, digest);
	return dropped;
}

/* LOOKUP_ABSENT if the copy stays. None goes before the bucket has been seen to have it whole. */
static enum lookup evict(const struct round *round, const struct copy *copy, struct error *err)
{
	const struct cache *cache = round->cache;
	if (is_recently_used(cache, copy->name))
		return LOOKUP_ABSENT;
	if (copy->kind == COPY_OF_MACHINE)
		return evict_machine(round, copy->name, err);
	if (copy->kind == COPY_AS_REFERENCE)
		return remote_store_drop_reference(copy->name, err) < 0 ? LOOKUP_FAILED
									: LOOKUP_FOUND;
	enum lookup stored = remote_store_check(cache->remote, copy->name, err);
	if (stored != LOOKUP_FOUND)
		return stored;
	if (is_recently_used(cache, copy->name))
		return LOOKUP_ABSENT;
	if (copy->kind == COPY_OF_IMAGE)
		return evict_image(cache, copy->name, err);
	return images_drop_snapshot(cache->images, copy->name, err) < 0 ? LOOKUP_FAILED
									: LOOKUP_FOUND;
}

/* Keeps those in the list that may have to go later, and adds up the size of the cached ones. */
static int sort_out(struct round *round, uint64_t *cached_mib, struct error *err)
{
	size_t kept = 0;
	for (size_t i = 0; i < round->copies.count; i++) {
		struct copy copy = round->copies.items[i];
		enum standing standing = judge(round, &copy, err);
		if (standing == STANDING_FAILED)
			return -1;
		if (standing == USELESS && evict(round, &copy, err) == LOOKUP_FAILED)
			return -1;
		if (standing != CACHED && standing != OF_RESIDENT)
			continue;
		if (standing == OF_RESIDENT)
			copy.mib = 0;
		*cached_mib += copy.mib;
		round->copies.items[kept++] = copy;
	}
	round->copies.count = kept;
	return 0;
}

int cache_shrink(const struct cache *cache, struct error *err)
{
	scoped(round) round = { cache, cache->operations->db };
	if (remote_store_list_copies(cache->remote, &round.copies, err) < 0)
		return -1;
	if (!round.copies.count)
		return 0;
	if (last_archives_of_node(round.db, cache->operations->node_id, &round.last_archives, err) <
	    0)
		return -1;
	uint64_t cached_mib = 0;
	if (sort_out(&round, &cached_mib, err) < 0)
		return -1;

	uint64_t size_mib = cache->size_mib ?: disk_total_mib() / 2;
	for (size_t i = 0; i < round.copies.count; i++) {
		const struct copy *copy = &round.copies.items[i];
		bool is_over = cached_mib > size_mib && copy->mib;
		if (!is_over && !remote_store_is_short_of_room(cache->remote))
			continue;
		enum lookup evicted = evict(&round, copy, err);
		if (evicted == LOOKUP_FAILED)
			return -1;
		if (evicted == LOOKUP_ABSENT)
			continue;
		log_info("%s: dropped from the cache", copy->name);
		cached_mib -= copy->mib;
	}
	return 0;
}

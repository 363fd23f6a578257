#include "build/steps/cache_mounts.h"

#include <utlist.h>

#include "base/array.h"
#include "build/admission.h"
#include "build/cache.h"
#include "build/job_log.h"
#include "store/tables/sandboxes/snapshots.h"

/* The steps of all builds on this node that hold locked caches. */
static struct {
	struct cache_mounts *holders;
	struct waitq released;
} locks;

void cache_mounts_clear(struct cache_mounts *caches)
{
	if (caches->holds_locks) {
		DL_DELETE(locks.holders, caches);
		waitq_wake(&locks.released);
	}
	free(caches->items);
	*caches = (struct cache_mounts){ 0 };
}

static struct cache_mount *find(const struct cache_mounts *caches, const struct digest *key)
{
	for (size_t i = 0; i < caches->count; i++)
		if (text_equal(caches->items[i].key.hex, key->hex))
			return &caches->items[i];
	return NULL;
}

/* As in BuildKit, a cache with another owner, mode or beginning is another cache. */
static struct digest key_of(const struct build_job *job, const struct mount_spec *spec,
			    const struct stage *from)
{
	char target[TAR_NAME_MAX];
	bundle_resolve(NULL, spec->target, target);
	struct path usual_id = path_of("%s%s", spec->target[0] == '/' ? "/" : "", target);
	json_t *beginning = from ? image_state_identity(&from->state) : json_null();
	json_t *inputs = json_pack("[s s o s III]", "cache mount", spec->id ?: usual_id.text,
				   beginning, from ? spec->source : "", (json_int_t)spec->uid,
				   (json_int_t)spec->gid, (json_int_t)spec->mode);
	return build_cache_entry(job, inputs).key;
}

struct digest cache_mounts_add(struct cache_mounts *caches, const struct build_job *job,
			       const struct mount_spec *spec, struct stage *from)
{
	struct digest key = key_of(job, spec, from);
	struct cache_mount *cache = find(caches, &key);
	if (!cache) {
		cache = array_add(caches->items, caches->count);
		*cache = (struct cache_mount){ key, spec, from };
	}
	cache->is_written |= !spec->is_read_only;
	cache->is_locked |= spec->is_locked;
	return key;
}

static bool is_locked_by_another(const struct cache_mounts *caches)
{
	for (const struct cache_mounts *holder = locks.holders; holder; holder = holder->next)
		for (size_t i = 0; i < caches->count; i++) {
			const struct cache_mount *held = find(holder, &caches->items[i].key);
			if (held && held->is_locked && caches->items[i].is_locked)
				return true;
		}
	return false;
}

/* A step takes all of its locks at once, so two steps never wait for each other. */
static int take_locks(struct cache_mounts *caches, struct build_job *job, struct error *err)
{
	if (is_locked_by_another(caches))
		job_log_line(job, "waiting for a cache that another build has locked");
	while (is_locked_by_another(caches))
		if (!waitq_wait(&locks.released, NEVER))
			return error_set(err, ERR_UNAVAILABLE, "interrupted");
	caches->holds_locks = true;
	DL_APPEND(locks.holders, caches);
	return 0;
}

/* A sandbox on a snapshot that holds caches. It stays open, since a step's caches are usually in
 * the same snapshot. */
struct keeper {
	struct build_sandbox_spec spec;
	struct build_sandbox sandbox;
	char snapshot_id[ID_SIZE];
	uint64_t room; /* for the step's caches together */
};

static void keeper_clear(struct keeper *keeper)
{
	build_sandbox_clear(&keeper->sandbox);
	keeper->snapshot_id[0] = 0;
}

static int keeper_open(struct keeper *keeper, struct build_job *job,
		       const struct cache_entry *entry, const struct resources *size,
		       struct error *err)
{
	if (text_equal(keeper->snapshot_id, entry->snapshot_id))
		return 0;
	keeper_clear(keeper);
	keeper->spec = job->sandbox_spec;
	keeper->spec.volume_mounts = NULL;
	keeper->spec.size.disk_mib = size->disk_mib;
	if (admission_open_sandbox(job, &keeper->spec, &keeper->sandbox, entry, err) < 0 ||
	    scratch_attach(&(struct scratch){ job, &keeper->sandbox }, err) < 0)
		return -1;
	text_copy(keeper->snapshot_id, entry->snapshot_id);
	return 0;
}

static enum cache_lookup fetch_kept(const struct cache_mount *cache, const struct scratch *scratch,
				    struct keeper *keeper, struct error *err)
{
	struct build_job *job = scratch->job;
	struct cache_entry entry = { cache->key, .owner = job->record.owner };
	int found = images_recall(job->parts->images, &entry, err);
	if (found <= 0)
		return found < 0 ? CACHE_FAILED : CACHE_MISS;
	scoped(snapshot) snapshot = { 0 };
	if (snapshot_find(job->parts->db, entry.snapshot_id, &snapshot, err) < 0)
		return CACHE_FAILED;
	/* A build without the cache still shares a cache mount among its own steps. */
	if (job->request.ignores_cache && snapshot.created_at < job->record.created_at)
		return CACHE_MISS;

	const struct scratch kept = { job, &keeper->sandbox };
	if (keeper_open(keeper, job, &entry, &snapshot.size, err) < 0 ||
	    scratch_fetch(scratch, &kept, cache->key.hex, &keeper->room, err) < 0)
		return CACHE_FAILED;
	return CACHE_HIT;
}

static int create(const struct cache_mount *cache, const struct scratch *scratch, struct error *err)
{
	const struct mount_spec *spec = cache->spec;
	if (cache->from)
		return scratch_put_from_stage(scratch, cache->key.hex, cache->from, spec->source,
					      err);
	struct tar_entry folder = { TAR_FOLDER, .mode = spec->mode, .uid = spec->uid,
				    .gid = spec->gid };
	text_copy(folder.name, cache->key.hex);
	return scratch_create(scratch, &folder, "", err);
}

/* A step must work with any contents, so a cache that is too large or unreadable begins again. */
static int restore(const struct cache_mount *cache, const struct scratch *scratch,
		   struct keeper *keeper, struct error *err)
{
	enum cache_lookup lookup = fetch_kept(cache, scratch, keeper, err);
	if (lookup == CACHE_HIT)
		return 0;
	if (lookup == CACHE_FAILED) {
		if (fiber_interrupted())
			return -1;
		job_log_line(scratch->job, "the cache at %.200s begins again: %s",
			     cache->spec->target, err->text);
		if (scratch_remove(scratch, cache->key.hex, err) < 0)
			return -1;
	}
	return create(cache, scratch, err);
}

int cache_mounts_restore(struct cache_mounts *caches, const struct scratch *scratch,
			 struct error *err)
{
	if (take_locks(caches, scratch->job, err) < 0)
		return -1;
	scoped(keeper) keeper = { .room = MIB(scratch->job->sandbox_spec.size.disk_mib) / 2 };
	for (size_t i = 0; i < caches->count; i++)
		if (restore(&caches->items[i], scratch, &keeper, err) < 0)
			return error_wrap(err, "the cache at %.200s",
					  caches->items[i].spec->target);
	return 0;
}

/* One snapshot holds all of the step's caches. */
static int keep(const struct cache_mount *cache, const struct scratch *scratch,
		struct cache_entry *entry, struct error *err)
{
	const struct build_job *job = scratch->job;
	entry->key = cache->key;
	if (entry->snapshot_id[0])
		return images_remember(job->parts->images, entry, err);
	return build_sandbox_snapshot(&job->sandbox_spec, scratch->sandbox->id, false, entry, err);
}

int cache_mounts_save(struct cache_mounts *caches, const struct scratch *scratch, struct error *err)
{
	struct cache_entry entry = { .owner = scratch->job->record.owner };
	for (size_t i = 0; i < caches->count; i++)
		if (caches->items[i].is_written &&
		    keep(&caches->items[i], scratch, &entry, err) < 0)
			return -1;
	for (size_t i = 0; i < caches->count; i++)
		if (scratch_remove(scratch, caches->items[i].key.hex, err) < 0)
			return -1;
	cache_mounts_clear(caches);
	return 0;
}

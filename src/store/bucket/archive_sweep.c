/* Removes from the bucket what nothing needs, by mark and sweep. */
#include <uthash.h>

#include "base/alloc.h"
#include "base/parallel.h"
#include "store/bucket/archive_objects.h"
#include "store/bucket/archives.h"

/* A bucket may round its times down to seconds. */
#define CLOCK_STEP SECONDS(1)

/* What the bucket's listing shows under one archive's name. */
struct entry {
	char name[ARCHIVE_NAME_SIZE];
	size_t objects;
	bool is_young, has_index, is_marked;
	int64_t written_ms; /* of the index; 0 if it could be written again at that same time */
	struct index_summary *summary;
	struct entry *next_to_read;
	UT_hash_handle hh;
};

struct sweep {
	struct archives *archives;
	int64_t grace_ms, began;
	struct entry *entries;
	struct entry *to_read;  /* those that are marked, and whose needs are not yet */
	struct entry *to_sweep; /* the next that might have to lose something */
};

/* The cache keeps only the indexes that this sweep has used. */
static void sweep_clear(struct sweep *sweep)
{
	struct index_cache *cache = &sweep->archives->indexes;
	struct entry *entry = sweep->entries;
	HASH_CLEAR(hh, sweep->entries);
	if (entry)
		index_cache_clear(cache);
	for (struct entry *next; entry; entry = next) {
		next = entry->hh.next;
		if (entry->summary)
			index_cache_add(cache, entry->summary);
		free(entry);
	}
}

struct parsed_key {
	char name[ARCHIVE_NAME_SIZE];
	bool is_index;
};

/* False for an object that is not part of an archive, and so not ours. */
static bool parse_key(const char *key, struct parsed_key *parsed)
{
	const char *name = text_after(key, ARCHIVES);
	if (!name)
		return false;
	const char *slash = strchr(name, '/');
	if (!slash)
		return false;
	if (!text_print(parsed->name, "%.*s", (int)(slash - name), name))
		return false;
	if (!archive_name_valid(parsed->name))
		return false;
	parsed->is_index = text_equal(slash + 1, ARCHIVE_INDEX);
	return parsed->is_index || text_made_of(slash + 1, LOWER_HEX, PIECE_DIGITS, PIECE_DIGITS);
}

/* Ages are as of the sweep's start, since what is kept was decided then. */
static bool is_young(const struct sweep *sweep, const struct blob_page *page,
		     const struct blob *blob)
{
	int64_t began_ms = page->listed_ms - (now_ms() - sweep->began);
	return began_ms - blob->modified_ms - CLOCK_STEP < sweep->grace_ms;
}

static struct entry *find(const struct sweep *sweep, const char *name)
{
	struct entry *entry;
	HASH_FIND_STR(sweep->entries, name, entry);
	return entry;
}

static void note_object(struct sweep *sweep, const struct blob_page *page, const struct blob *blob)
{
	struct parsed_key key;
	if (!parse_key(blob->key, &key))
		return;
	struct entry *entry = find(sweep, key.name);
	if (!entry) {
		entry = xzalloc(sizeof(*entry));
		text_copy(entry->name, key.name);
		HASH_ADD_STR(sweep->entries, name, entry);
	}
	entry->objects++;
	entry->is_young |= is_young(sweep, page, blob);
	entry->has_index |= key.is_index;
	if (key.is_index && page->listed_ms - blob->modified_ms > CLOCK_STEP)
		entry->written_ms = blob->modified_ms;
}

static int list_bucket(struct sweep *sweep, struct error *err)
{
	scoped(blob_page) page = { 0 };
	do {
		if (fiber_check_interrupt(err) < 0)
			return -1;
		if (blobs_list(sweep->archives->blobs, ARCHIVES, &page, err) < 0)
			return -1;
		for (size_t i = 0; i < page.count; i++)
			note_object(sweep, &page, &page.items[i]);
	} while (page.next);
	return 0;
}

static void mark(struct sweep *sweep, struct entry *entry)
{
	if (!entry || entry->is_marked || !entry->has_index)
		return;
	entry->is_marked = true;
	entry->next_to_read = sweep->to_read;
	sweep->to_read = entry;
}

/* The summary stays NULL if the index has gone since the listing. */
static int load_summary(struct archives *archives, struct entry *entry, struct error *err)
{
	if (fiber_check_interrupt(err) < 0)
		return -1;
	entry->summary = index_cache_take(&archives->indexes, entry->name, entry->written_ms);
	if (entry->summary)
		return 0;
	scoped(archive) archive = archive_named(entry->name);
	if (archive_read_index(archives, &archive, err) < 0)
		return err->cause == &archive_missing ? 0 : -1;
	entry->summary = index_summary_new(&archive, entry->written_ms);
	return 0;
}

static enum parallel_step mark_needs_of_next(void *context, struct error *err)
{
	struct sweep *sweep = context;
	struct entry *entry = sweep->to_read;
	if (!entry)
		return PARALLEL_NONE_LEFT;
	sweep->to_read = entry->next_to_read;
	if (load_summary(sweep->archives, entry, err) < 0)
		return error_wrap(err, "nothing is removed");
	for (size_t i = 0; entry->summary && i < entry->summary->needs.count; i++)
		mark(sweep, find(sweep, entry->summary->needs.items[i]));
	return PARALLEL_STEP_DONE;
}

/* A second listing of one archive, just before something of it is removed. */
struct relisting {
	bool is_young; /* and then `pieces` is incomplete */
	struct strings pieces;
};

static void relisting_clear(struct relisting *relisting)
{
	strings_clear(&relisting->pieces);
}

static int list_again(const struct sweep *sweep, const char *name, struct relisting *relisting,
		      struct error *err)
{
	struct object_key prefix = archive_object(name, "");
	scoped(blob_page) page = { 0 };
	do {
		if (blobs_list(sweep->archives->blobs, prefix.text, &page, err) < 0)
			return -1;
		for (size_t i = 0; i < page.count; i++) {
			const struct blob *blob = &page.items[i];
			struct parsed_key key;
			if (!parse_key(blob->key, &key) || !text_equal(key.name, name))
				continue;
			relisting->is_young = is_young(sweep, &page, blob);
			if (relisting->is_young)
				return 0;
			if (!key.is_index)
				strings_add(&relisting->pieces, "%s", blob->key);
		}
	} while (page.next);
	return 0;
}

/* An index that the listing missed may be that of an archive which is kept. One under another
 * master key, or of a newer format, is not ours to remove. */
static int check_removable(const struct sweep *sweep, const struct entry *entry, bool *is_removable,
			   struct error *err)
{
	scoped(archive) archive = archive_named(entry->name);
	int result = archive_read_index(sweep->archives, &archive, err);
	if (result == 0 || err->cause == &archive_damaged)
		*is_removable = entry->has_index;
	else if (err->cause == &archive_missing)
		*is_removable = true;
	else if (err->cause == &archive_foreign || err->cause == &archive_too_new)
		*is_removable = false;
	else
		return -1;
	return 0;
}

/* Stops if somebody puts the archive again meanwhile. */
static int remove_pieces(struct archives *archives, const char *name, const struct strings *pieces,
			 struct error *err)
{
	for (size_t i = 0; i < pieces->count; i++) {
		enum lookup index = archive_exists(archives, name, err);
		if (index == LOOKUP_FAILED)
			return -1;
		if (index == LOOKUP_FOUND)
			return 0;
		if (blobs_remove(archives->blobs, pieces->items[i], err) < 0)
			return -1;
	}
	return 0;
}

static int remove_archive(const struct sweep *sweep, const struct entry *entry, struct error *err)
{
	bool is_removable;
	if (check_removable(sweep, entry, &is_removable, err) < 0)
		return -1;
	if (!is_removable)
		return 0;
	scoped(relisting) relisting = { 0 };
	if (list_again(sweep, entry->name, &relisting, err) < 0)
		return -1;
	if (relisting.is_young)
		return 0;
	struct object_key index = archive_object(entry->name, ARCHIVE_INDEX);
	if (blobs_remove(sweep->archives->blobs, index.text, err) < 0)
		return -1;
	return remove_pieces(sweep->archives, entry->name, &relisting.pieces, err);
}

/* A put that failed, and was repeated with another base, leaves pieces that no index lists. */
static int remove_unlisted_pieces(const struct sweep *sweep, const char *name, struct error *err)
{
	scoped(archive) archive = archive_named(name);
	if (archive_read_index(sweep->archives, &archive, err) < 0)
		return err->cause == &archive_missing ? 0 : -1;
	scoped(strings) listed = { 0 };
	archive_list_objects(archives_master_key(sweep->archives), &archive, &listed);
	scoped(relisting) relisting = { 0 };
	if (list_again(sweep, name, &relisting, err) < 0)
		return -1;
	if (relisting.is_young)
		return 0;
	for (size_t i = 0; i < relisting.pieces.count; i++) {
		const char *piece = relisting.pieces.items[i];
		if (strings_contain_sorted(&listed, piece))
			continue;
		if (blobs_remove(sweep->archives->blobs, piece, err) < 0)
			return -1;
	}
	return 0;
}

static int sweep_entry(const struct sweep *sweep, const struct entry *entry, struct error *err)
{
	if (entry->is_young)
		return 0;
	if (!entry->is_marked)
		return remove_archive(sweep, entry, err);
	if (entry->summary && entry->objects > entry->summary->objects)
		return remove_unlisted_pieces(sweep, entry->name, err);
	return 0;
}

static enum parallel_step sweep_next(void *context, struct error *err)
{
	struct sweep *sweep = context;
	const struct entry *entry = sweep->to_sweep;
	if (!entry)
		return PARALLEL_NONE_LEFT;
	sweep->to_sweep = entry->hh.next;
	if (fiber_check_interrupt(err) < 0)
		return PARALLEL_FAILED;
	if (sweep_entry(sweep, entry, err) < 0)
		return PARALLEL_FAILED;
	return PARALLEL_STEP_DONE;
}

int archives_sweep(struct archives *archives, const struct strings *kept, int64_t grace_ms,
		   struct error *err)
{
	int64_t began = now_ms();
	HOLD_SEMAPHORE(&archives->sweeping);
	scoped(sweep) sweep = { archives, grace_ms, began };
	if (list_bucket(&sweep, err) < 0)
		return -1;

	for (size_t i = 0; i < kept->count; i++)
		mark(&sweep, find(&sweep, kept->items[i]));
	for (struct entry *entry = sweep.entries; entry; entry = entry->hh.next)
		if (entry->is_young)
			mark(&sweep, entry);
	if (parallel_run(PARALLEL_MAX, mark_needs_of_next, &sweep, err) < 0)
		return -1;

	sweep.to_sweep = sweep.entries;
	return parallel_run(PARALLEL_MAX, sweep_next, &sweep, err);
}

/* Removes from the bucket what nothing needs. */
#include <uthash.h>

#include "base/alloc.h"
#include "base/parallel.h"
#include "store/bucket/archive_private.h"

/* A bucket may round its times down to seconds. */
#define CLOCK_STEP SECONDS(1)

/* What an index said, for as long as it is not written again. */
struct known_index {
	char name[ARCHIVE_NAME_SIZE];
	int64_t written_ms;
	struct strings needs;
	size_t objects;
	UT_hash_handle hh;
};

/* What a listing shows under one name. */
struct sighting {
	char name[ARCHIVE_NAME_SIZE];
	size_t objects;
	bool is_young, has_index, stays;
	int64_t written_ms; /* of the index; 0 if it could be written again at that same time */
	struct known_index *known;
	struct sighting *next_to_read;
	UT_hash_handle hh;
};

struct sweep {
	struct archives *archives;
	int64_t grace_ms, began;
	struct sighting *sightings;
	struct sighting *to_read;   /* of those that stay */
	struct sighting *to_remove; /* the next that might have to lose something */
};

static void known_index_free(struct known_index *known)
{
	if (known)
		strings_clear(&known->needs);
	free(known);
}

void archives_forget_indexes(struct archives *archives)
{
	struct known_index *known = archives->known;
	HASH_CLEAR(hh, archives->known);
	for (struct known_index *next; known; known = next) {
		next = known->hh.next;
		known_index_free(known);
	}
}

/* Only what this sweep has seen is remembered. */
static void sweep_clear(struct sweep *sweep)
{
	struct sighting *sighting = sweep->sightings;
	HASH_CLEAR(hh, sweep->sightings);
	if (sighting)
		archives_forget_indexes(sweep->archives);
	for (struct sighting *next; sighting; sighting = next) {
		next = sighting->hh.next;
		if (sighting->known)
			HASH_ADD_STR(sweep->archives->known, name, sighting->known);
		free(sighting);
	}
}

/* Whatever else is in the bucket is not ours. */
static bool split_key(const char *key, char name[static ARCHIVE_NAME_SIZE], bool *is_index)
{
	const char *rest = text_after(key, ARCHIVES), *slash = rest ? strchr(rest, '/') : NULL;
	if (!slash || !text_format(name, ARCHIVE_NAME_SIZE, "%.*s", (int)(slash - rest), rest))
		return false;
	*is_index = text_equal(slash + 1, ARCHIVE_INDEX);
	return archive_name_valid(name) &&
	       (*is_index || text_made_of(slash + 1, LOWER_HEX, PIECE_DIGITS, PIECE_DIGITS));
}

/* Ages are as of the sweep's start, since what is kept was decided then. */
static bool is_young(const struct sweep *sweep, const struct blob_page *page,
		     const struct blob *blob)
{
	int64_t began_ms = page->listed_ms - (now_ms() - sweep->began);
	return began_ms - blob->modified_ms - CLOCK_STEP < sweep->grace_ms;
}

static struct sighting *find(const struct sweep *sweep, const char *name)
{
	struct sighting *sighting;
	HASH_FIND_STR(sweep->sightings, name, sighting);
	return sighting;
}

static void note_object(struct sweep *sweep, const struct blob_page *page, const struct blob *blob)
{
	char name[ARCHIVE_NAME_SIZE];
	bool is_index;
	if (!split_key(blob->key, name, &is_index))
		return;
	struct sighting *sighting = find(sweep, name);
	if (!sighting) {
		sighting = xzalloc(sizeof(*sighting));
		text_copy(sighting->name, name);
		HASH_ADD_STR(sweep->sightings, name, sighting);
	}
	sighting->objects++;
	sighting->is_young |= is_young(sweep, page, blob);
	sighting->has_index |= is_index;
	if (is_index && page->listed_ms - blob->modified_ms > CLOCK_STEP)
		sighting->written_ms = blob->modified_ms;
}

static int survey(struct sweep *sweep, struct error *err)
{
	scoped(blob_page) page = { 0 };
	do {
		if (fiber_check_interrupt(err) < 0 ||
		    blobs_list(sweep->archives->blobs, ARCHIVES, &page, err) < 0)
			return -1;
		for (size_t i = 0; i < page.count; i++)
			note_object(sweep, &page, &page.items[i]);
	} while (page.next);
	return 0;
}

static void keep(struct sweep *sweep, struct sighting *sighting)
{
	if (!sighting || sighting->stays || !sighting->has_index)
		return;
	sighting->stays = true;
	sighting->next_to_read = sweep->to_read;
	sweep->to_read = sighting;
}

static bool recall(struct archives *archives, struct sighting *sighting)
{
	struct known_index *known;
	HASH_FIND_STR(archives->known, sighting->name, known);
	if (!known || !known->written_ms || known->written_ms != sighting->written_ms)
		return false;
	HASH_DEL(archives->known, known);
	sighting->known = known;
	return true;
}

static int learn(struct archives *archives, struct sighting *sighting, struct error *err)
{
	scoped(archive) archive = archive_named(sighting->name);
	if (archive_read_index(archives, &archive, err) < 0)
		return archive_failed_as(err, ARCHIVE_MISSING) ? 0 : -1;
	struct known_index *known = sighting->known = xzalloc(sizeof(*known));
	*known = (struct known_index){ .written_ms = sighting->written_ms, archive.needs, 1 };
	archive.needs = (struct strings){ 0 };
	text_copy(known->name, sighting->name);
	for (size_t i = 0; i < archive.file_count; i++)
		known->objects += archive.files[i].pieces.count;
	return 0;
}

static int keep_needs_of_next(void *context, struct error *err)
{
	struct sweep *sweep = context;
	struct sighting *sighting = sweep->to_read;
	if (!sighting)
		return 0;
	sweep->to_read = sighting->next_to_read;
	if (fiber_check_interrupt(err) < 0 ||
	    (!recall(sweep->archives, sighting) && learn(sweep->archives, sighting, err) < 0))
		return error_wrap(err, "nothing is removed");
	for (size_t i = 0; sighting->known && i < sighting->known->needs.count; i++)
		keep(sweep, find(sweep, sighting->known->needs.items[i]));
	return 1;
}

/* 1 with its pieces if all under that name is still old, else 0. */
static int look_again(const struct sweep *sweep, const char *name, struct strings *pieces,
		      struct error *err)
{
	scoped(blob_page) page = { 0 };
	do {
		if (blobs_list(sweep->archives->blobs, archive_object(name, "").text, &page, err) <
		    0)
			return -1;
		for (const struct blob *blob = page.items; blob != page.items + page.count;
		     blob++) {
			char its_name[ARCHIVE_NAME_SIZE];
			bool is_index;
			if (!split_key(blob->key, its_name, &is_index) ||
			    !text_equal(its_name, name))
				continue;
			if (is_young(sweep, &page, blob))
				return 0;
			if (!is_index)
				strings_add(pieces, "%s", blob->key);
		}
	} while (page.next);
	return 1;
}

/* 1 if it may go. An index that the survey missed may be of an archive that is kept. */
static int is_ours_to_remove(const struct sweep *sweep, const struct sighting *sighting,
			     struct error *err)
{
	scoped(archive) archive = archive_named(sighting->name);
	if (archive_read_index(sweep->archives, &archive, err) == 0 ||
	    archive_failed_as(err, ARCHIVE_DAMAGED))
		return sighting->has_index;
	return err->kind == ERR_PRECONDITION ? archive_failed_as(err, ARCHIVE_MISSING) : -1;
}

static int remove_archive(const struct sweep *sweep, const struct sighting *sighting,
			  struct error *err)
{
	struct blobs *blobs = sweep->archives->blobs;
	const char *name = sighting->name;
	int is_ours = is_ours_to_remove(sweep, sighting, err);
	if (is_ours <= 0)
		return is_ours;
	scoped(strings) pieces = { 0 };
	int is_old = look_again(sweep, name, &pieces, err);
	if (is_old <= 0)
		return is_old;
	if (blobs_remove(blobs, archive_object(name, ARCHIVE_INDEX).text, err) < 0)
		return -1;
	for (size_t i = 0; i < pieces.count; i++) {
		int is_back = archive_exists(sweep->archives, name, err);
		if (is_back)
			return lesser(is_back, 0);
		if (blobs_remove(blobs, pieces.items[i], err) < 0)
			return -1;
	}
	return 0;
}

/* A put that failed, and was repeated with another base, leaves some. */
static int remove_strays(const struct sweep *sweep, const char *name, struct error *err)
{
	scoped(archive) archive = archive_named(name);
	scoped(strings) listed = { 0 }, pieces = { 0 };
	if (archive_read_index(sweep->archives, &archive, err) < 0)
		return archive_failed_as(err, ARCHIVE_MISSING) ? 0 : -1;
	archive_list_objects(sweep->archives, &archive, &listed);
	int is_old = look_again(sweep, name, &pieces, err);
	for (size_t i = 0; is_old > 0 && i < pieces.count; i++)
		if (!sorted_contain(&listed, pieces.items[i]) &&
		    blobs_remove(sweep->archives->blobs, pieces.items[i], err) < 0)
			return -1;
	return lesser(is_old, 0);
}

static int tidy_next(void *context, struct error *err)
{
	struct sweep *sweep = context;
	const struct sighting *sighting = sweep->to_remove;
	if (!sighting)
		return 0;
	sweep->to_remove = sighting->hh.next;
	if (fiber_check_interrupt(err) < 0)
		return -1;
	if (sighting->is_young)
		return 1;
	if (!sighting->stays) {
		if (remove_archive(sweep, sighting, err) < 0)
			return -1;
		return 1;
	}
	bool has_strays = sighting->known && sighting->objects > sighting->known->objects;
	if (has_strays && remove_strays(sweep, sighting->name, err) < 0)
		return -1;
	return 1;
}

int archives_sweep(struct archives *archives, const struct strings *kept, int64_t grace_ms,
		   struct error *err)
{
	int64_t began = now_ms();
	HOLD_SEMAPHORE(&archives->sweeping);
	scoped(sweep) sweep = { archives, grace_ms, began };
	if (survey(&sweep, err) < 0)
		return -1;
	for (size_t i = 0; i < kept->count; i++)
		keep(&sweep, find(&sweep, kept->items[i]));
	for (struct sighting *sighting = sweep.sightings; sighting; sighting = sighting->hh.next)
		if (sighting->is_young)
			keep(&sweep, sighting);
	sweep.to_remove = sweep.sightings;
	if (parallel_run(PARALLEL_MAX, keep_needs_of_next, &sweep, err) < 0)
		return -1;
	return parallel_run(PARALLEL_MAX, tidy_next, &sweep, err);
}

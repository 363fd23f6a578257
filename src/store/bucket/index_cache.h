/* Remembers what a sweep needs to know of each index, so that the next sweep reads only the indexes
 * that have been written since. No I/O. */
#pragma once

#include <uthash.h>

#include "store/bucket/archive.h"

struct index_summary {
	char name[ARCHIVE_NAME_SIZE];
	int64_t written_ms; /* 0 if that does not tell this index from a later one */
	struct strings needs;
	size_t objects; /* the index and its pieces */
	UT_hash_handle hh;
};

/* Takes the archive's `needs`. The summary is freed with the cache that it is added to. */
struct index_summary *index_summary_new(struct archive *archive, int64_t written_ms);

/* Zero is the empty cache. */
struct index_cache {
	struct index_summary *summaries;
};

void index_cache_add(struct index_cache *cache, struct index_summary *summary);
void index_cache_clear(struct index_cache *cache);

/* Removes and returns the summary of the index that was written at that time, or NULL. */
struct index_summary *index_cache_take(struct index_cache *cache, const char *name,
				       int64_t written_ms);

/* The build cache, in which each result is stored under a digest of all that it depends on. */
#pragma once

#include "build/job.h"

/* An entry, still without files, whose key covers the build's owner and `inputs`. Takes `inputs`.
 */
struct cache_entry build_cache_entry(const struct build_job *job, json_t *inputs);

enum cache_lookup { CACHE_FAILED = -1, CACHE_MISS, CACHE_HIT };

/* On a hit, fills in the entry's files and says so in the log. */
enum cache_lookup build_cache_look_up(struct build_job *job, struct cache_entry *entry,
				      struct error *err);

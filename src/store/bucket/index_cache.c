#include "store/bucket/index_cache.h"

#include "base/alloc.h"

struct index_summary *index_summary_new(struct archive *archive, int64_t written_ms)
{
	struct index_summary *summary = xzalloc(sizeof(*summary));
	text_copy(summary->name, archive->name);
	summary->written_ms = written_ms;
	summary->needs = archive->needs;
	archive->needs = (struct strings){ 0 };
	summary->objects = 1;
	for (size_t i = 0; i < archive->file_count; i++)
		summary->objects += archive->files[i].pieces.count;
	return summary;
}

void index_cache_add(struct index_cache *cache, struct index_summary *summary)
{
	HASH_ADD_STR(cache->summaries, name, summary);
}

void index_cache_clear(struct index_cache *cache)
{
	struct index_summary *summary = cache->summaries;
	HASH_CLEAR(hh, cache->summaries);
	for (struct index_summary *next; summary; summary = next) {
		next = summary->hh.next;
		strings_clear(&summary->needs);
		free(summary);
	}
}

struct index_summary *index_cache_take(struct index_cache *cache, const char *name,
				       int64_t written_ms)
{
	struct index_summary *summary;
	HASH_FIND_STR(cache->summaries, name, summary);
	if (!summary || !written_ms || summary->written_ms != written_ms)
		return NULL;
	HASH_DEL(cache->summaries, summary);
	return summary;
}

#include "control/egress/secret_cache.h"

#include <utlist.h>

#include "base/alloc.h"
#include "base/clock.h"

static void cached_secret_free(struct cached_secret *entry)
{
	if (!entry)
		return;
	if (entry->value.at)
		explicit_bzero(entry->value.at, entry->value.len);
	buffer_clear(&entry->value);
	stored_secret_clear(&entry->secret);
	free(entry);
}
DEFINE_OWNED(cached_secret, cached_secret_free);

void secret_cache_clear(struct secret_cache *cache)
{
	while (cache->entries) {
		struct cached_secret *entry = cache->entries;
		cache->entries = entry->next;
		cached_secret_free(entry);
	}
}

static void drop_if_stale(struct secret_cache *cache, const struct secrets *secrets)
{
	uint64_t generation = secret_usage_generation(secrets->usage);
	if (cache->generation != generation || now_ms() >= cache->expires_at)
		secret_cache_clear(cache);
	if (!cache->entries)
		cache->expires_at = deadline_in(secrets->sync->cache_ms);
	cache->generation = generation;
}

const struct cached_secret *secret_cache_find(struct secret_cache *cache,
					      const struct secrets *secrets,
					      const struct audit_subject *who,
					      const char *reference, struct error *err)
{
	drop_if_stale(cache, secrets);
	for (const struct cached_secret *each = cache->entries; each; each = each->next)
		if (text_equal(each->reference, reference))
			return each;

	owned(cached_secret) entry = xzalloc(sizeof(*entry));
	if (secret_find_for(secrets->db, who->org_id, &who->scope, who->sandbox_id, reference,
			    &entry->secret, err) < 0) {
		if (err->kind == ERR_NOT_FOUND)
			error_set(err, ERR_FORBIDDEN,
				  "there is no secret %s that this sandbox may use", reference);
		return NULL;
	}
	if (secret_unseal(secrets->master_key, &entry->secret, &entry->value, err) < 0)
		return NULL;
	text_copy(entry->reference, reference);
	LL_PREPEND(cache->entries, entry);
	return take(entry);
}

bool secret_cache_is_too_old(const struct secret_cache *cache)
{
	return now_ms() >= cache->expires_at + SECRET_GRACE_MS;
}

/* The unsealed secrets that one sandbox has used lately, kept so that a request costs no query. */
#pragma once

#include "control/egress/secrets.h"
#include "store/tables/egress/audit.h"

struct cached_secret {
	char reference[SECRET_NAME_SIZE]; /* the name or id by which a policy's rule calls it */
	struct stored_secret secret;
	struct buffer value;
	struct cached_secret *next;
};

/* Zero is an empty cache. */
struct secret_cache {
	struct cached_secret *entries;
	uint64_t generation;
	int64_t expires_at;
};

/* The result is borrowed until the next call. A secret that `who` may not use is ERR_FORBIDDEN. */
const struct cached_secret *secret_cache_find(struct secret_cache *cache,
					      const struct secrets *secrets,
					      const struct audit_subject *who,
					      const char *reference, struct error *err);

/* Whether its values were read so long ago that a rotation may have been acknowledged since. */
bool secret_cache_is_too_old(const struct secret_cache *cache);

void secret_cache_clear(struct secret_cache *cache); /* wipes the values */

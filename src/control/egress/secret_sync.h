/* Keeps secrets consistent between the servers that use them: their rate limits, and their changes.
 * One machine keeps all of that in memory. */
#pragma once

#include "store/tables/egress/secrets.h"

struct secret_sync {
	const struct secret_sync_ops *ops;
	int64_t cache_ms;  /* how long a value may be cached before it is read again */
	int64_t spread_ms; /* how long other servers may go on using a value that has changed */
	bool gateways_must_recheck; /* the secrets of their open requests, periodically */
};

/* A cached value that could not be read again is refused this long after it has expired. */
#define SECRET_GRACE_MS 500

struct secret_sync_ops {
	/* Counts one use against the secret's rate limit, or else says how long to wait. */
	int (*take_turn)(struct secret_sync *, const struct stored_secret *, int64_t *wait_ns,
			 struct error *);
	/* Called inside the transaction that revokes a secret or changes its hosts. */
	int (*record_withdrawal)(struct secret_sync *, struct error *);
	/* Called whenever a gateway gets or keeps a secret, whose withdrawal must then be noticed.
	 */
	void (*note_use)(struct secret_sync *);
	/* Whether a withdrawal could have gone unnoticed, so that no secret can be confirmed. */
	bool (*is_out_of_touch)(struct secret_sync *);
};

struct secret_sync *secret_sync_new_local(void);

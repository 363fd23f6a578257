/* Idempotency keys. A request that comes again with the same key and route gets the first one's
 * result. */
#pragma once

#include "control/accounts/caller.h"
#include "store/tables/sandboxes/operations.h"

struct idempotency {
	const char *key; /* may be NULL */
	const char *route;
};

enum request_status { REQUEST_FAILED = -1, REQUEST_NEW, REQUEST_REPEATED };

/* Call both inside the transaction that carries the request out. `meaning`, which the first takes,
 * is everything that tells this request from another. After REQUEST_REPEATED the record has the
 * first result's id. After REQUEST_NEW, call the second. */
enum request_status idempotency_check(struct db *db, const struct caller *caller,
				      const struct idempotency *idempotency, json_t *meaning,
				      struct idempotency_record *record, struct error *err);
int idempotency_remember(struct db *db, struct idempotency_record *record, const char *result_id,
			 struct error *err);

/* Requests that act in a guest, and so cannot share a transaction with their record. */
struct guest_calls {
	struct db *db;
	int64_t started_at; /* of this server; a call that began earlier no longer runs */
};

/* Takes `meaning`. After REQUEST_NEW, make the call and then end it. */
enum request_status guest_calls_begin(const struct guest_calls *calls, const struct caller *caller,
				      const struct idempotency *idempotency, json_t *meaning,
				      struct idempotency_record *record, struct error *err);
void guest_calls_end(const struct guest_calls *calls, struct idempotency_record *record,
		     bool must_not_repeat);

/* Remembers which sandboxes of this machine have been given which secrets, so that a withdrawal
 * reaches the requests that are still open. To recall a secret is to send those sandboxes' gateways
 * their policy again, after which each asks about every secret that it has in use. */
#pragma once

#include "node/node.h"
#include "store/tables/egress/secrets.h"

struct secret_usage;
struct secret_usage *secret_usage_new(struct db *db, struct node *node);

void secret_usage_note(struct secret_usage *usage, const struct stored_secret *secret,
		       const char *sandbox_id);
void secret_usage_note_cached(struct secret_usage *usage); /* a gateway has been given a value */
void secret_usage_list(const struct secret_usage *usage, struct strings *secret_ids);
bool secret_usage_is_empty(const struct secret_usage *usage);
void secret_usage_drop_absent(struct secret_usage *usage); /* sandboxes that have left the node */

/* The generation rises at each change to any secret, which makes every cached value stale.
 * Invalidating returns for how many more milliseconds a gateway may reuse a value. */
uint64_t secret_usage_generation(const struct secret_usage *usage);
int64_t secret_usage_invalidate(struct secret_usage *usage);

void secret_usage_recall(struct secret_usage *usage, const char *secret_id); /* and waits */
void secret_usage_recall_soon(struct secret_usage *usage, const char *secret_id);

/* Recalls the secret if the database has another version of it, or none. The secret is read once
 * for each value of `mark`, which the caller changes whenever any secret may have changed. */
int secret_usage_verify(struct secret_usage *usage, const char *secret_id, json_t *mark,
			struct error *err);

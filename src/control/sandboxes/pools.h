/* Decides how many spares of each template the node keeps: by the server's flag, by an admin's
 * request, and by recent demand. Where several of these name the same spares, the largest counts.
 */
#pragma once

#include "control/sandboxes/handoff.h"
#include "control/templates/templates.h"
#include "store/tables/sandboxes/pools.h"

struct pools_options {
	struct db *db;
	struct node *node;
	struct handoff *handoff;
	struct templates *templates;
	struct peers *peers;
	uint64_t seed_spares; /* pools by demand hold a few times this at most */
};

struct pools;
struct pools *pools_new(const struct pools_options *options);

/* From now on the node is told what to keep, every `review_ms` and after each change. */
int pools_start(struct pools *pools, int64_t review_ms, struct error *err);
void pools_review_soon(struct pools *pools);
void pools_close(struct pools *pools); /* the next review gives every spare up */

enum pool_origin { POOL_BY_FLAG, POOL_BY_API, POOL_BY_DEMAND };

struct pool_status {
	struct warm_pool settings;
	enum pool_origin origin;
	struct digest variant; /* empty if its tag has gone */
	struct spare_order order;
	struct spare_counts counts;
};

typedef void pool_visitor(void *context, const struct pool_status *);
int pools_visit(struct pools *pools, pool_visitor *visit, void *context, struct error *err);

/* Fill in the settings' size, whose parts may be UNSET, `target` and `is_enabled`. The pool
 * replaces any other of that reference and size. */
int pools_put(struct pools *pools, const struct caller *caller, const struct template_ref *ref,
	      struct pool_status *pool, struct error *err);
int pools_delete(struct pools *pools, const char *id, struct error *err);

/* What the node was last told to keep. It is borrowed until the caller next waits. */
const struct spare_order *pools_orders(const struct pools *pools, size_t *count);

/* If a spare is ready for a sandbox that is about to be made, this gives the sandbox its id. */
void pools_claim(struct pools *pools, const struct variant *variant, struct sandbox *sandbox);
void pools_note_create(struct pools *pools, const struct template *template,
		       const struct template_ref *ref, const struct sandbox *created);

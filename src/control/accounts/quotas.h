/* An organisation's limits. They hold against new sandboxes and wakes, and end nothing that runs.
 */
#pragma once

#include "store/tables/accounts/quotas.h"
#include "store/tables/sandboxes/sandboxes.h"

/* Clients such as Harbor wait and try again when a refusal has these words. A refusal that no wait
 * would end must not have them. */
#define MAXIMUM_CONCURRENT "maximum number of concurrent"

/* The cause of a refusal that ends when other sandboxes do. */
extern const struct error_cause quota_is_used_up;

struct quotas {
	struct db *db;
};

/* `org` is an id or a slug. */
int quotas_get(struct quotas *quotas, const char *org, struct quota *quota, struct amounts *used,
	       struct error *err);
int quotas_set(struct quotas *quotas, const char *org, const struct amounts *most,
	       struct error *err);

/* Checks the quota once a sandbox's record says that it is coming up. Of two sandboxes that race,
 * at most one gets the last place. */
int quotas_check(struct db *db, const struct sandbox *sandbox, bool is_new, struct error *err);

/* Checks that a suspended or stopped sandbox would fit, before its record is changed. */
int quotas_check_ahead(struct db *db, const struct sandbox *at_rest, struct error *err);

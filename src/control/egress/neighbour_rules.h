/* Which sandboxes may be each other's neighbours. A rule is stored with its neighbour's id, so that
 * a sandbox that takes the name later inherits nothing. */
#pragma once

#include "store/tables/sandboxes/sandboxes.h"

/* Finds a sandbox within the scope of `org_id` and `scope`. ERR_NOT_FOUND if there is none. */
int neighbour_find(struct db *db, const char *org_id, const struct scope *scope,
		   const char *id_or_name, struct sandbox *neighbour, struct error *err);

/* Replaces each name in `policy`, which need not be valid, with an id. Ids that the policy
 * `current` has are left alone, since their sandboxes may be gone. `current` may be NULL. */
int neighbour_rules_pin(struct db *db, const struct sandbox *sandbox, json_t *policy,
			const json_t *current, struct error *err);

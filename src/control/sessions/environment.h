/* The variables that every process of a sandbox gets: its image's, its own, and the placeholders
 * of its secrets. They are added as NAME=VALUE in that order, and the later of a name wins. */
#pragma once

#include "control/egress/contexts.h"
#include "store/tables/templates/templates.h"

int environment_add(struct egress_contexts *egress, const struct sandbox *sandbox,
		    const struct variant *variant, struct strings *env, struct error *err);

/* ERR_NOT_FOUND for a machine that is no sandbox. */
int environment_add_by_id(struct db *db, struct egress_contexts *egress, const char *sandbox_id,
			  struct strings *env, struct error *err);

/* Searches the network policies of sandboxes and templates. They are sealed, so SQL cannot. */
#pragma once

#include "store/sql/db.h"

/* Whether a policy that the organisation can use holds this text, in either case. */
int policies_mention(struct db *db, const char *org_id, const char *text, bool *is_mentioned,
		     struct error *err);

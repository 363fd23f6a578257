/* Keeps histories within their bounds. Each function makes short transactions of its own. */
#pragma once

#include "store/sql/db.h"

struct history_bounds {
	int64_t kept_ms;        /* after the sandbox is deleted */
	int64_t steps_per_kind; /* of one sandbox, so that a flood of one kind costs no other */
	int64_t steps_in_all, output_in_all;
};

int histories_trim(struct db *db, const struct history_bounds *bounds, int64_t now,
		   struct error *err);

/* Removes all output, and the steps that have ended. A deleted sandbox's history goes altogether.
 */
int history_erase(struct db *db, const char *id, struct error *err);

/* Histories as callers see them. One outside the caller's organisation or scope is ERR_NOT_FOUND.
 */
#pragma once

#include "base/flow.h"
#include "control/accounts/caller.h"
#include "store/tables/egress/audit.h"
#include "store/tables/history/histories.h"
#include "store/tables/history/steps.h"

#define EGRESS_PER_STEP 20

struct histories {
	struct db *db;
	int64_t kept_ms; /* after a sandbox is deleted */
};

/* `sandbox` is as in struct history_filter. */
int histories_list(const struct histories *histories, const struct caller *caller,
		   const char *sandbox, const struct page *page, struct records *found,
		   struct error *err);

/* Steps, with what is shown beside them. */
struct step_page {
	struct records steps;
	struct records egress; /* audit records; one more than EGRESS_PER_STEP if a step has more */
	struct records checkpoints;
};
void step_page_clear(struct step_page *page);

int histories_list_steps(const struct histories *histories, const struct caller *caller,
			 const char *sandbox_id, const struct step_filter *filter, size_t limit,
			 struct step_page *found, struct error *err);
int histories_get_step(const struct histories *histories, const struct caller *caller,
		       const char *sandbox_id, int64_t number, struct step *step,
		       struct error *err);

/* For a step that the function above has found. See excerpt.h for what the sink gets. */
int histories_read_output(const struct histories *histories, const struct step *step,
			  const struct byte_sink *sink, struct error *err);

/* A sandbox that still exists is left with a step that says who purged it. */
int histories_purge(const struct histories *histories, const struct caller *caller,
		    const char *sandbox_id, struct error *err);

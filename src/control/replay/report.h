/* What a replay has found, kept in the details of its step. No I/O. */
#pragma once

#include "control/accounts/caller.h"
#include "node/node.h"
#include "store/tables/history/steps.h"

#define REPORT_ITEMS_MAX 50

enum difference { DIFFERS_IN_EXIT, DIFFERS_IN_OUTPUT, DIFFERS_IN_REQUESTS, DIFFERS_IN_FILE };
extern const char *const difference_names[];

/* A mild difference is one that honest runs show too, such as a time in the output. */
enum gravity { MILD, GRAVE };

struct step report_new(const char *sandbox_id, const struct caller *caller,
		       const struct sandbox *source, int64_t from_step, bool is_live);

/* `step` is the recorded sandbox's, or 0 if that is unknown. */
PRINTF(5, 6)
void report_difference(struct step *report, int64_t step, enum difference kind,
		       enum gravity gravity, const char *format, ...);
void report_unrecorded(struct step *report, int64_t step, const char *what);
void report_findings(struct step *report, int64_t step, const struct findings *findings);
void report_progress(struct step *report, int64_t step);

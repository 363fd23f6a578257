/* What is kept of a step's output, as sealed parts. control/history/excerpt.h has their form. */
#pragma once

#include "base/flow.h"
#include "store/tables/history/steps.h"

#define OUTPUT_PER_SANDBOX MIB(64)

/* It covers the output's bytes from `start` up to `end`. */
struct output_part {
	int64_t start, end;
	struct buffer pieces;
};

/* These three need a transaction. The first drops the output of the sandbox's oldest steps when
 * that has more than OUTPUT_PER_SANDBOX. The second drops the parts that lie within the range. */
int step_output_add(struct db *db, const struct step *step, const struct output_part *part,
		    struct error *err);
int step_output_drop_range(struct db *db, const struct step *step, int64_t start, int64_t end,
			   struct error *err);
int step_output_drop(struct db *db, const char *sandbox_id, int64_t step, struct error *err);

/* Gives the sink each part's pieces, in order. The sink may wait. */
int step_output_read(struct db *db, const struct step *step, const struct byte_sink *sink,
		     struct error *err);

/* `step` is 0 if the sandbox has no output. */
int step_output_find_oldest(struct db *db, const char *sandbox_id, int64_t *step,
			    struct error *err);

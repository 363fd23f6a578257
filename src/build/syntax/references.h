/* Finds the stages and images that an instruction takes files from. No I/O. */
#pragma once

#include "build/syntax/plan.h"
#include "build/syntax/words.h"

/* FROM and COPY --from add one name. A RUN adds one for each of its mounts, which is empty if that
 * mount has no `from`. */
int references_read(const struct instruction *instruction, const struct expander *expander,
		    struct strings *names, struct error *err);

/* Takes over what an earlier daemon left: sandboxes run on, and what was half made is removed. */
#pragma once

#include "node/local/options.h"
#include "node/local/table.h"

int local_take_over(struct sandbox_table *table, const struct local_options *options,
		    struct error *err);

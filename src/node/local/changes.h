/* Carries out a node_change, by choosing the machine's step for the state that it is in. */
#pragma once

#include "node/local/table.h"

int local_change(struct sandbox_table *table, const char *id, enum node_change change,
		 struct error *err);

/* Ends the sandbox's VMM, and frees its capacity. Its files stay as they are. */
int local_halt(struct sandbox_table *table, const char *id, struct error *err);

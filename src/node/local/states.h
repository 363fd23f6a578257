/* Finds out what state a sandbox's machine is in. Nothing here changes or removes anything. */
#pragma once

#include "node/local/table.h"

/* Fills in `cause` for NODE_ABSENT, NODE_DAMAGED and NODE_GIVEN_UP. */
enum node_state local_state_of(const struct sandbox_table *table, const struct machine *machine,
			       struct error *cause);

void local_inspect(const struct sandbox_table *table, const char *id, struct node_report *report);

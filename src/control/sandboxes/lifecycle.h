/* The one table of what each verb does to a sandbox in each state. No I/O. */
#pragma once

#include "node/node.h"
#include "store/tables/sandboxes/operations.h"
#include "store/tables/sandboxes/sandboxes.h"

struct transition {
	enum verb verb;
	unsigned from; /* a set of states */
	enum sandbox_state via, to;
	enum node_change change;
};

/* NULL if the verb is refused in that state. A state that is the verb's own `via` counts as an
 * earlier try that was cut short. */
const struct transition *transition_for(enum verb verb, enum sandbox_state state);

bool verb_has_goal(enum verb verb); /* a state that it always leads to */
enum sandbox_state verb_goal(enum verb verb);

bool state_is_coming_up(enum sandbox_state state);
bool state_is_in_memory(enum sandbox_state state); /* running or paused */

/* What to record of a sandbox that the node finds in this state. */
enum sandbox_state state_from_node(enum node_state found);

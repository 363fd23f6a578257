/* An API server's hand-off. It holds no sandbox, so its runners only pass the word on: to the
 * sandbox's node, or to the care of orphans. */
#pragma once

#include "cluster/orphans.h"
#include "control/sandboxes/handoff.h"

struct handoff *api_handoff_new(const char *member_id, const struct orphans *orphans);

/* Takes checkpoints while a terminal is open in a recorded sandbox. An agent there is one long
 * process, so its steps show only as changes to files, each followed by a wait. */
#pragma once

#include "control/egress/contexts.h"
#include "control/sandboxes/sandboxes.h"

struct terminal_watches;
struct terminal_watches *terminal_watches_new(struct sandboxes *sandboxes,
					      struct egress_contexts *egress);

/* A sandbox is watched while it has more holds than releases. */
void terminal_watches_hold(struct terminal_watches *watches, const char *sandbox_id);
void terminal_watches_release(struct terminal_watches *watches, const char *sandbox_id);

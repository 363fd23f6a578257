/* Finds memory for a sandbox that has been refused: spares go first, then the longest idle
 * sandboxes that allow it are suspended. */
#pragma once

#include "control/private.h"

/* Whether to try again. It does nothing unless the refusal was for memory, and suspends nobody
 * unless that could be enough. */
bool room_make(struct control *control, const struct resources *size, const struct error *refusal);

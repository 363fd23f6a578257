/* Ends a stall that the kernel does not see as one. Commands that fill their memory almost to the
 * limit leave no room for their own code, which is then evicted and read again for ever; as every
 * eviction counts as progress, the out-of-memory killer never comes. */
#pragma once

#include <stdint.h>

#include "base/error.h"

int thrashing_init(struct error *err);
int64_t thrashing_run_timer(void); /* returns when it next wants to be called */

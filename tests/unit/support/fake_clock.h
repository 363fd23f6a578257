/* A clock that a test can move forward. Linking it replaces clock_gettime, so the wall clock, the
 * monotonic clock and libuv's timers all jump together. */
#pragma once

#include <stdint.h>

/* Sets the clock back to the real time. Processes that are forked afterwards share it. */
void fake_clock_reset(void);

void fake_clock_advance(int64_t ms);

/* Shares the steps of one job among several fibers. */
#pragma once

#include "base/error.h"

#define PARALLEL_MAX 8

enum parallel_step { PARALLEL_FAILED = -1, PARALLEL_NONE_LEFT, PARALLEL_STEP_DONE };
typedef enum parallel_step parallel_stepper(void *context, struct error *err);

/* Each of `width` fibers repeats `step` until none is left. The first failure, or an interrupt of
 * the caller, interrupts them all. No fiber outlives the call. */
int parallel_run(size_t width, parallel_stepper *step, void *context, struct error *err);

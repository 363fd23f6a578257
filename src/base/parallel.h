/* Several fibers that share one job. */
#pragma once

#include "base/error.h"

#define PARALLEL_MAX 8

/* Each of `size` fibers repeats `step` while that returns 1. The first failure, or an interrupt of
 * the caller, interrupts them all. None outlives the call. */
int parallel_run(size_t size, int (*step)(void *context, struct error *), void *context,
		 struct error *err);

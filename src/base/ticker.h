/* Paces a fiber's periodic work. Other fibers can bring the next tick forward. */
#pragma once

#include "base/fiber.h"

struct ticker {
	bool is_due;
	struct waitq waiting;
};

void ticker_hasten(struct ticker *ticker);

/* Waits for `ms` at most. Returns whether the tick was hastened. */
bool ticker_wait(struct ticker *ticker, int64_t ms);

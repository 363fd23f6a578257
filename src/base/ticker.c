#include "base/ticker.h"

void ticker_hasten(struct ticker *ticker)
{
	ticker->is_due = true;
	waitq_wake(&ticker->waiting);
}

bool ticker_wait(struct ticker *ticker, int64_t ms)
{
	if (!ticker->is_due)
		waitq_wait(&ticker->waiting, deadline_in(ms));
	bool was_hastened = ticker->is_due;
	ticker->is_due = false;
	return was_hastened;
}

#include "base/signals.h"

#include "base/fiber.h"

static struct {
	uv_signal_t handles[8];
	int pending[16];
	size_t caught, handled;
	struct waitq arrived;
} signals;

static void on_signal(uv_signal_t *handle, int number)
{
	if (signals.caught - signals.handled < COUNT(signals.pending))
		signals.pending[signals.caught++ % COUNT(signals.pending)] = number;
	waitq_wake(&signals.arrived);
}

static bool is_ignored(int number)
{
	struct sigaction inherited;
	if (sigaction(number, NULL, &inherited) < 0)
		return false;
	return inherited.sa_handler == SIG_IGN;
}

void signals_catch(const int *numbers)
{
	for (size_t i = 0; i < COUNT(signals.handles) && numbers[i]; i++) {
		if (numbers[i] == SIGHUP && is_ignored(SIGHUP))
			continue; /* we were started by nohup */
		uv_signal_init(fiber_loop(), &signals.handles[i]);
		uv_signal_start(&signals.handles[i], on_signal, numbers[i]);
	}
}

int signals_next(int64_t deadline)
{
	while (signals.handled == signals.caught)
		if (!waitq_wait(&signals.arrived, deadline))
			return 0;
	return signals.pending[signals.handled++ % COUNT(signals.pending)];
}

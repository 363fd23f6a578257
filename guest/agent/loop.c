#include "agent/loop.h"

#include "base/clock.h"
#include "base/fd.h"

static int epoll = -1;

int loop_init(struct error *err)
{
	epoll = epoll_create1(EPOLL_CLOEXEC);
	if (epoll < 0)
		return error_sys(err, "create the event loop");
	return 0;
}

void loop_want(struct source *source, uint32_t events)
{
	if (source->fd < 0 || events == source->events)
		return;
	int change = EPOLL_CTL_MOD;
	if (!events)
		change = EPOLL_CTL_DEL;
	else if (!source->events)
		change = EPOLL_CTL_ADD;
	struct epoll_event event = { .events = events, .data.ptr = source };
	if (epoll_ctl(epoll, change, source->fd, &event) == 0)
		source->events = events;
}

void loop_close(struct source *source)
{
	loop_want(source, 0);
	fd_close(&source->fd);
}

static int timeout_until(int64_t deadline)
{
	if (deadline == NEVER)
		return -1;
	int64_t left = deadline - now_ms();
	return (int)lesser(greater(left, 0), HOURS(1));
}

void loop_run_once(int64_t deadline)
{
	struct epoll_event event;
	if (epoll_wait(epoll, &event, 1, timeout_until(deadline)) == 1) {
		struct source *source = event.data.ptr;
		source->ready(source);
	}
}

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
	int change = !events ? EPOLL_CTL_DEL : source->events ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
	struct epoll_event event = { .events = events, .data.ptr = source };
	if (epoll_ctl(epoll, change, source->fd, &event) == 0)
		source->events = events;
}

void loop_close(struct source *source)
{
	loop_want(source, 0);
	fd_close(&source->fd);
}

void loop_turn(int64_t deadline)
{
	int64_t left = deadline == NEVER ? -1 : greater(deadline - now_ms(), 0);
	struct epoll_event event;
	if (epoll_wait(epoll, &event, 1, (int)lesser(left, HOURS(1))) == 1) {
		struct source *source = event.data.ptr;
		source->ready(source);
	}
}

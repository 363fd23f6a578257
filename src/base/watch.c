#include "base/watch.h"

#include <errno.h>

#include "base/alloc.h"
#include "base/fd.h"

struct watch {
	uv_poll_t poll;
	int fd;
	int armed;
	struct waitq readers, writers;
	struct watch *partner; /* whose readers wait for this one too */
	struct fiber *on_hangup;
};

static void on_event(uv_poll_t *poll, int status, int events);

/* Polls for these events, and for whatever somebody waits for. */
static void arm(struct watch *watch, int events)
{
	if (watch->readers.first || watch->partner)
		events |= UV_READABLE;
	if (watch->writers.first)
		events |= UV_WRITABLE;
	if (watch->on_hangup)
		events |= UV_DISCONNECT;
	if (events != watch->armed)
		uv_poll_start(&watch->poll, events, on_event);
	watch->armed = events;
}

static void on_event(uv_poll_t *poll, int status, int events)
{
	struct watch *watch = container_of(poll, struct watch, poll);
	if (status < 0) { /* libuv has stopped polling; the next I/O will say why */
		watch->armed = 0;
		events = UV_READABLE | UV_WRITABLE | UV_DISCONNECT;
	}
	/* A reader is likely to be back, and staying armed for it saves two system calls. */
	bool is_input_unwanted = events & UV_READABLE && !watch->readers.first;
	int kept = is_input_unwanted ? 0 : watch->armed & UV_READABLE;
	if (events & UV_READABLE && watch->partner)
		waitq_wake(&take(watch->partner)->readers);
	if (events & UV_READABLE)
		waitq_wake(&watch->readers);
	if (events & UV_WRITABLE)
		waitq_wake(&watch->writers);
	if (events & UV_DISCONNECT && watch->on_hangup)
		fiber_interrupt(take(watch->on_hangup));
	arm(watch, kept);
}

struct watch *watch_new(int fd, struct error *err)
{
	struct watch *watch = xzalloc(sizeof(*watch));
	watch->fd = fd;
	int status = uv_poll_init(fiber_loop(), &watch->poll, fd);
	if (status < 0) {
		errno = -status;
		error_fill_errno(err, "watch a descriptor");
		fd_close(&fd);
		free(watch);
		return NULL;
	}
	return watch;
}

static void on_closed(uv_handle_t *poll)
{
	free(container_of(poll, struct watch, poll));
}

void watch_free(struct watch *watch)
{
	if (!watch)
		return;
	uv_close((uv_handle_t *)&watch->poll, on_closed);
	fd_close(&watch->fd);
}

int watch_fd(const struct watch *watch)
{
	return watch->fd;
}

bool watch_readable(struct watch *watch, int64_t deadline)
{
	arm(watch, UV_READABLE);
	return waitq_wait(&watch->readers, deadline);
}

bool watch_writable(struct watch *watch, int64_t deadline)
{
	arm(watch, UV_WRITABLE);
	return waitq_wait(&watch->writers, deadline);
}

bool watch_either_readable(struct watch *one, struct watch *other, int64_t deadline)
{
	other->partner = one;
	arm(other, 0);
	bool woken = watch_readable(one, deadline);
	other->partner = NULL;
	return woken;
}

void watch_hangup(struct watch *watch, struct fiber *fiber)
{
	watch->on_hangup = fiber;
	arm(watch, 0);
}

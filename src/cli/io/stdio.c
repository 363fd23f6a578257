#include "cli/io/stdio.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/fiber.h"

#define INPUT_BLOCK KIB(256)

struct transfer {
	const struct stdio *stdio;
	int fd;
	struct buffer *into;
	struct bytes from;
};

/* A worker holds this for reading while it moves bytes, and a pause holds it for writing. */
static pthread_rwlock_t pause_lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

void stdio_pause(void)
{
	pthread_rwlock_wrlock(&pause_lock);
}

void stdio_resume(void)
{
	pthread_rwlock_unlock(&pause_lock);
}

struct stdio stdio_open(void)
{
	return (struct stdio){ eventfd(0, EFD_CLOEXEC) };
}

void stdio_cancel(struct stdio *stdio)
{
	eventfd_write(stdio->cancel_event, 1);
}

void stdio_clear(struct stdio *stdio)
{
	fd_close(&stdio->cancel_event);
}

static int await_stream(const struct transfer *transfer, short events, struct error *err)
{
	struct pollfd fds[] = { { transfer->fd, events },
				{ transfer->stdio->cancel_event, POLLIN } };
	if (TEMP_FAILURE_RETRY(poll(fds, COUNT(fds), -1)) < 0 || fds[1].revents)
		return error_set(err, ERR_INTERNAL, "interrupted");
	return 0;
}

/* Returns with the lock held. A pause may have used up what made the stream ready. */
static int take_turn(const struct transfer *transfer, short events, struct error *err)
{
	for (;;) {
		if (await_stream(transfer, events, err) < 0)
			return -1;
		pthread_rwlock_rdlock(&pause_lock);
		if (events == POLLOUT || poll(&(struct pollfd){ transfer->fd, events }, 1, 0) == 1)
			return 0;
		pthread_rwlock_unlock(&pause_lock);
	}
}

static int read_input(void *arg, struct error *err)
{
	const struct transfer *transfer = arg;
	if (take_turn(transfer, POLLIN, err) < 0)
		return -1;
	ssize_t n = TEMP_FAILURE_RETRY(
		read(transfer->fd, buffer_room(transfer->into, INPUT_BLOCK), INPUT_BLOCK));
	pthread_rwlock_unlock(&pause_lock);
	buffer_grew(transfer->into, (size_t)greater(n, 0));
	if (n < 0)
		return error_sys(err, "read standard input");
	return 0;
}

int stdio_read(struct stdio *stdio, struct buffer *data, struct error *err)
{
	buffer_drop(data, SIZE_MAX);
	return fiber_offload(read_input, &(struct transfer){ stdio, STDIN_FILENO, data }, err);
}

/* A pipe that polls as writable takes PIPE_BUF bytes without blocking. A file that can seek has no
 * reader to wait for, and takes everything at once. */
static int write_output(void *arg, struct error *err)
{
	struct transfer *transfer = arg;
	size_t most = lseek(transfer->fd, 0, SEEK_CUR) < 0 ? PIPE_BUF : SIZE_MAX;
	while (transfer->from.len) {
		struct bytes piece = { 0 };
		bytes_split(&transfer->from, lesser(transfer->from.len, most), &piece);
		if (take_turn(transfer, POLLOUT, err) < 0)
			return -1;
		int result = fd_write_all(transfer->fd, piece);
		if (transfer->stdio->screen)
			screen_note_output(transfer->stdio->screen, piece);
		pthread_rwlock_unlock(&pause_lock);
		if (result < 0)
			return error_sys(err, "write the output");
	}
	return 0;
}

int stdio_write(struct stdio *stdio, int fd, struct bytes data, struct error *err)
{
	if (!data.len)
		return 0;
	return fiber_offload(write_output, &(struct transfer){ stdio, fd, .from = data }, err);
}

#include "base/fd.h"

#include <errno.h>
#include <poll.h>

void fd_close(int *fd)
{
	int saved = errno;
	if (*fd >= 0)
		close(fd_take(fd));
	errno = saved;
}

int fd_take(int *fd)
{
	int taken = *fd;
	*fd = -1;
	return taken;
}

int fd_open_pipe(int *reading, int *writing)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
		return -1;
	*reading = ends[0];
	*writing = ends[1];
	return 0;
}

int fd_write_all(int fd, struct bytes data)
{
	while (data.len) {
		ssize_t n = write(fd, data.at, data.len);
		if (n >= 0)
			bytes_split(&data, (size_t)n, NULL);
		else if (errno == EAGAIN) /* an inherited descriptor may be non-blocking */
			poll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1, -1);
		else if (errno != EINTR)
			return -1;
	}
	return 0;
}

int fd_write_at(int fd, struct bytes data, uint64_t offset)
{
	while (data.len) {
		ssize_t n = pwrite(fd, data.at, data.len, (off_t)offset);
		if (n < 0 && errno == EINTR)
			continue;
		if (n < 0)
			return -1;
		bytes_split(&data, (size_t)n, NULL);
		offset += (uint64_t)n;
	}
	return 0;
}

int fd_read_all(int fd, struct buffer *out, size_t max)
{
	while (out->len <= max) {
		ssize_t n = TEMP_FAILURE_RETRY(read(fd, buffer_room(out, 4096), 4096));
		if (n <= 0)
			return (int)n;
		buffer_grew(out, (size_t)n);
	}
	errno = EFBIG;
	return -1;
}

#include "agent/files/uncached.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"

#define WORTH_CACHING MIB(4)

static _Alignas(KIB(4)) uint8_t block[MIB(1)];

struct filling {
	int fd;
	size_t cached, gathered;
};

/* Moves `data` past what was written. A file system that has no direct writes refuses the flag or
 * the write, which is no failure. */
static int write_direct(int fd, struct bytes *data)
{
	if (fcntl(fd, F_SETFL, O_DIRECT) < 0)
		return 0;
	ssize_t n = write(fd, data->at, data->len);
	if (n < 0 && errno != EINVAL)
		return -1;
	if (n > 0)
		bytes_split(data, (size_t)n, NULL);
	return fcntl(fd, F_SETFL, 0);
}

static int write_block(int fd)
{
	struct bytes rest = bytes_of(block, sizeof(block));
	if (write_direct(fd, &rest) < 0)
		return -1;
	return fd_write_all(fd, rest);
}

static int put(void *context, struct bytes data, struct error *err)
{
	struct filling *file = context;
	struct bytes piece;
	bytes_split(&data, lesser(data.len, WORTH_CACHING - file->cached), &piece);
	file->cached += piece.len;
	if (fd_write_all(file->fd, piece) < 0)
		return error_sys(err, "write");
	while (data.len) {
		bytes_split(&data, lesser(data.len, sizeof(block) - file->gathered), &piece);
		memcpy(block + file->gathered, piece.at, piece.len);
		file->gathered = (file->gathered + piece.len) % sizeof(block);
		if (!file->gathered && write_block(file->fd) < 0)
			return error_sys(err, "write");
	}
	return 0;
}

int fill_past_cache(const struct byte_source *from, int fd, struct error *err)
{
	struct filling file = { fd };
	if (flow_copy(from, &(struct byte_sink){ put, &file }, err) < 0)
		return -1;
	if (fd_write_all(fd, bytes_of(block, file.gathered)) < 0)
		return error_sys(err, "write");
	return 0;
}

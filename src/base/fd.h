/* File descriptors that a scope owns, and blocking I/O that finishes what it starts. */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/bytes.h"

void fd_close(int *fd); /* -1 is fine, and is left behind; errno is kept */
int fd_take(int *fd);
#define auto_fd __attribute__((cleanup(fd_close)))

static inline int fail_with(int errnum)
{
	errno = errnum;
	return -1;
}

/* These return -1 with errno set. */
int fd_open_pipe(int *reading, int *writing); /* neither end blocks */
int fd_write_all(int fd, struct bytes data);
int fd_write_at(int fd, struct bytes data, uint64_t offset);
int fd_read_all(int fd, struct buffer *out, size_t max); /* EFBIG past max */

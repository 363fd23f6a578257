#include "base/flow.h"

#include <errno.h>
#include <unistd.h>

#include "base/fd.h"

int flow_copy(const struct byte_source *from, const struct byte_sink *to, struct error *err)
{
	for (struct bytes piece;;) {
		if (from->next(from->context, &piece, err) < 0)
			return -1;
		if (!piece.len)
			return 0;
		if (to->put(to->context, piece, err) < 0)
			return -1;
	}
}

int flow_drain(const struct byte_source *from, struct error *err)
{
	struct bytes piece;
	do {
		if (from->next(from->context, &piece, err) < 0)
			return -1;
	} while (piece.len);
	return 0;
}

static int next_of_bytes(void *context, struct bytes *piece, struct error *err)
{
	struct bytes *rest = context;
	bytes_split(rest, rest->len, piece);
	return 0;
}

struct byte_source source_of_bytes(struct bytes *rest)
{
	return (struct byte_source){ next_of_bytes, rest };
}

static int next_of_fd(void *context, struct bytes *piece, struct error *err)
{
	struct fd_source *state = context;
	ssize_t n = TEMP_FAILURE_RETRY(read(state->fd, state->block, sizeof(state->block)));
	*piece = bytes_of(state->block, (size_t)greater(n, 0));
	if (n < 0)
		return error_sys(err, "read");
	return 0;
}

struct byte_source source_of_fd(struct fd_source *state)
{
	return (struct byte_source){ next_of_fd, state };
}

static int put_to_fd(void *fd, struct bytes piece, struct error *err)
{
	if (fd_write_all(*(int *)fd, piece) < 0)
		return error_sys(err, "write");
	return 0;
}

struct byte_sink sink_of_fd(int *fd)
{
	return (struct byte_sink){ put_to_fd, fd };
}

int flow_to_file(const struct byte_source *from, int fd, struct error *err)
{
	return flow_copy(from, &(struct byte_sink){ put_to_fd, &fd }, err);
}

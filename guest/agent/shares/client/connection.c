#include "agent/shares/client/connection.h"

#include "agent/files/ring.h"
#include "base/fd.h"
#include "wire/share_protocol.h"

#define PIPE_SIZE MIB(2)
#define READ_SIZE KIB(64)

static int input = -1, ring_socket = -1;
static struct ring ring;
static bool awaits_room;
static struct buffer received;
static struct bytes unread; /* the end of `received` */

int connection_open(int fds[CONNECTION_FDS])
{
	if (ring_map(&ring, fds[CONNECTION_RING_MEMORY]) < 0)
		return -1;
	input = fd_take(&fds[CONNECTION_INPUT]);
	ring_socket = fd_take(&fds[CONNECTION_RING_SOCKET]);
	fcntl(input, F_SETPIPE_SZ, (int)PIPE_SIZE);
	return 0;
}

void connection_close(void)
{
	fd_close(&input);
	fd_close(&ring_socket);
	ring_clear(&ring);
	buffer_clear(&received);
	unread = buffer_bytes(&received);
	awaits_room = false;
}

int connection_input(void)
{
	return input;
}

int connection_awaited_room(void)
{
	return awaits_room ? ring_socket : -1;
}

/* If the agent has gone, the input's end says so. */
void connection_put(struct bytes *data)
{
	awaits_room = false;
	while (data->len) {
		size_t size;
		uint8_t *room = ring_room(&ring, ring_socket, 1, &size);
		if (!room) {
			awaits_room = errno == EAGAIN;
			return;
		}
		struct bytes piece;
		bytes_split(data, lesser(size, data->len), &piece);
		memcpy(room, piece.at, piece.len);
		ring.used += piece.len;
	}
}

void connection_flush(void)
{
	if (ring_socket >= 0)
		ring_publish(&ring, ring_socket);
}

/* A large record is read up to its end, so that no part of the next has to be moved. */
bool connection_read(void)
{
	buffer_drop(&received, received.len - unread.len);
	size_t size = field_size(buffer_bytes(&received));
	if (size > FIELD_OVERHEAD + SHARE_RECORD_MAX)
		return false;
	size_t wanted = size > received.len ? size - received.len : READ_SIZE;
	ssize_t length = read(input, buffer_room(&received, wanted), wanted);
	buffer_grew(&received, (size_t)greater(length, 0));
	unread = buffer_bytes(&received);
	return length > 0 || (length < 0 && errno == EAGAIN);
}

bool connection_next(struct field *record)
{
	return field_next(&unread, record);
}

#include "agent/files/records.h"

#include <errno.h>
#include <unistd.h>

#define WORTH_A_READ KIB(64)

static struct ring ring;
static bool daemon_is_gone;

void records_open(const struct ring *for_answers)
{
	ring = *for_answers;
}

int records_flush(struct error *err)
{
	if (!daemon_is_gone && ring_publish(&ring, STDOUT_FILENO) == 0)
		return 0;
	daemon_is_gone = true;
	errno = EPIPE;
	return error_sys(err, "answer");
}

/* Returns where a record's value goes, and the room there. NULL once the daemon has gone. */
static uint8_t *begin_record(size_t at_least, size_t *size)
{
	if (daemon_is_gone)
		return NULL;
	uint8_t *room = ring_room(&ring, STDOUT_FILENO, FIELD_OVERHEAD + at_least, size);
	if (!room) {
		daemon_is_gone = true;
		return NULL;
	}
	*size -= FIELD_OVERHEAD;
	return room + FIELD_OVERHEAD;
}

static void end_record(enum file_record type, uint8_t *value, size_t length)
{
	scoped(buffer) head = { 0 };
	field_put_head(&head, type, length);
	memcpy(value - head.len, head.at, head.len);
	ring.used += head.len + length;
}

void record_send(enum file_record type, struct bytes value)
{
	size_t size;
	uint8_t *room = begin_record(value.len, &size);
	if (!room)
		return;
	if (value.len)
		memcpy(room, value.at, value.len);
	end_record(type, room, value.len);
}

static int cut_short(struct error *err)
{
	errno = EPROTO;
	return error_sys(err, "read the request");
}

static int read_exactly(struct buffer *into, size_t size, struct error *err)
{
	buffer_drop(into, SIZE_MAX);
	while (into->len < size) {
		ssize_t n =
			read(STDIN_FILENO, buffer_room(into, size - into->len), size - into->len);
		if (n <= 0)
			return cut_short(err);
		buffer_grew(into, (size_t)n);
	}
	return 0;
}

static int read_head(unsigned *type, size_t *length, struct error *err)
{
	static struct buffer head;
	if (records_flush(err) < 0)
		return -1;
	if (read_exactly(&head, FIELD_OVERHEAD, err) < 0)
		return -1;
	struct bytes in = buffer_bytes(&head);
	if (!field_split_head(&in, type, length) || *length > FILE_RECORD_MAX)
		return cut_short(err);
	return 0;
}

int record_expect(enum file_record type, struct buffer *value, struct error *err)
{
	unsigned found;
	size_t length;
	if (read_head(&found, &length, err) < 0)
		return -1;
	if (found != type)
		return cut_short(err);
	return read_exactly(value, length, err);
}

/* An FR_DATA record is never empty, and FR_END always is. */
static int next_data(void *context, struct bytes *piece, struct error *err)
{
	static struct buffer data;
	bool *has_ended = context;
	*piece = bytes_of("", 0);
	if (*has_ended)
		return 0;
	unsigned type;
	size_t length;
	if (read_head(&type, &length, err) < 0)
		return -1;
	if (type != (length ? FR_DATA : FR_END))
		return cut_short(err);
	if (read_exactly(&data, length, err) < 0)
		return -1;
	*has_ended = type == FR_END;
	*piece = buffer_bytes(&data);
	return 0;
}

struct byte_source records_as_source(bool *has_ended)
{
	return (struct byte_source){ next_data, has_ended };
}

static int put_data(void *unused, struct bytes data, struct error *err)
{
	while (data.len) {
		struct bytes piece;
		bytes_split(&data, lesser(data.len, FILE_RECORD_MAX), &piece);
		record_send(FR_DATA, piece);
	}
	if (daemon_is_gone)
		return records_flush(err);
	return 0;
}

const struct byte_sink data_records_out = { put_data };

int records_from_file(int fd, uint64_t most, struct error *err)
{
	while (most) {
		size_t size;
		uint8_t *room = begin_record(WORTH_A_READ, &size);
		if (!room)
			return records_flush(err);
		size = lesser(size, FILE_RECORD_MAX);
		ssize_t n = read(fd, room, lesser(size, most));
		if (n < 0)
			return error_sys(err, "read");
		if (n == 0)
			break;
		end_record(FR_DATA, room, (size_t)n);
		most -= (uint64_t)n;
	}
	return 0;
}

#include "agent/files/records.h"

#include <errno.h>
#include <unistd.h>

#define WORTH_A_READ KIB(64)

static struct shelf shelf;
static bool daemon_is_gone;

void records_open(const struct shelf *for_answers)
{
	shelf = *for_answers;
}

int records_flush(struct error *err)
{
	daemon_is_gone = daemon_is_gone || shelf_hand_over(&shelf, STDOUT_FILENO) < 0;
	if (!daemon_is_gone)
		return 0;
	errno = EPIPE;
	return error_sys(err, "answer");
}

/* Where a record's value goes; NULL once the daemon has gone. */
static uint8_t *begin_record(size_t at_least, size_t *size)
{
	uint8_t *room =
		daemon_is_gone ? NULL
			       : shelf_room(&shelf, STDOUT_FILENO, FIELD_OVERHEAD + at_least, size);
	daemon_is_gone = !room;
	*size = room ? *size - FIELD_OVERHEAD : 0;
	return room ? room + FIELD_OVERHEAD : NULL;
}

static void end_record(enum file_record type, uint8_t *value, size_t length)
{
	scoped(buffer) head = { 0 };
	field_put_head(&head, type, length);
	memcpy(value - head.len, head.at, head.len);
	shelf.used += head.len + length;
}

void record_send(enum file_record type, struct bytes value)
{
	uint8_t *room = begin_record(value.len, &(size_t){ 0 });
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

static int read_head(uint64_t *type, uint64_t *length, struct error *err)
{
	static struct buffer head;
	if (records_flush(err) < 0 || read_exactly(&head, FIELD_OVERHEAD, err) < 0)
		return -1;
	struct bytes in = buffer_bytes(&head);
	if (bytes_split_uint(&in, 2, type) && bytes_split_uint(&in, 4, length) &&
	    *length <= FILE_RECORD_MAX)
		return 0;
	return cut_short(err);
}

int record_expect(enum file_record type, struct buffer *value, struct error *err)
{
	uint64_t found, length;
	if (read_head(&found, &length, err) < 0)
		return -1;
	if (found == type)
		return read_exactly(value, length, err);
	return cut_short(err);
}

/* `length` becomes 0 at FR_END. */
static int read_data_head(uint64_t *length, struct error *err)
{
	uint64_t type;
	if (read_head(&type, length, err) < 0)
		return -1;
	if (type == (*length ? FR_DATA : FR_END))
		return 0;
	return cut_short(err);
}

static int next_data(void *has_ended, struct bytes *piece, struct error *err)
{
	static struct buffer data;
	uint64_t length = 0;
	if ((!*(bool *)has_ended && read_data_head(&length, err) < 0) ||
	    read_exactly(&data, length, err) < 0)
		return -1;
	*(bool *)has_ended = !length;
	*piece = buffer_bytes(&data);
	return 0;
}

struct byte_source records_as_source(bool *has_ended)
{
	return (struct byte_source){ next_data, has_ended };
}

static int put_data(void *unused, struct bytes data, struct error *err)
{
	for (struct bytes piece;
	     data.len && bytes_split(&data, lesser(data.len, FILE_RECORD_MAX), &piece);)
		record_send(FR_DATA, piece);
	if (daemon_is_gone)
		return records_flush(err);
	return 0;
}

const struct byte_sink data_records_out = { put_data };

int records_from_file(int fd, uint64_t most, struct error *err)
{
	for (ssize_t n; most; most -= (uint64_t)n) {
		size_t size;
		uint8_t *room = begin_record(WORTH_A_READ, &size);
		if (!room)
			return records_flush(err);
		n = read(fd, room, lesser(lesser(size, FILE_RECORD_MAX), most));
		if (n <= 0) {
			if (n < 0)
				return error_sys(err, "read");
			return 0;
		}
		end_record(FR_DATA, room, (size_t)n);
	}
	return 0;
}

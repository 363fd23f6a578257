#include "agent/files/records.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/fd.h"

#define FLUSH_AT KIB(64)

static struct buffer out;
static bool daemon_is_gone;

int records_flush(struct error *err)
{
	daemon_is_gone = daemon_is_gone || fd_write_all(STDOUT_FILENO, buffer_bytes(&out)) < 0;
	buffer_drop(&out, SIZE_MAX);
	if (!daemon_is_gone)
		return 0;
	errno = EPIPE;
	return error_sys(err, "answer");
}

void record_send(enum file_record type, struct bytes value)
{
	field_put(&out, type, value);
	if (out.len >= FLUSH_AT)
		records_flush(&(struct error){ 0 });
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
	if ((out.len && records_flush(err) < 0) || read_exactly(&head, FIELD_OVERHEAD, err) < 0)
		return -1;
	struct bytes in = buffer_bytes(&head);
	return bytes_split_uint(&in, 2, type) && bytes_split_uint(&in, 4, length) &&
			       *length <= FILE_RECORD_MAX
		       ? 0
		       : cut_short(err);
}

int record_expect(enum file_record type, struct buffer *value, struct error *err)
{
	uint64_t found, length;
	if (read_head(&found, &length, err) < 0)
		return -1;
	return found == type ? read_exactly(value, length, err) : cut_short(err);
}

/* `length` becomes 0 at FR_END. */
static int read_data_head(uint64_t *length, struct error *err)
{
	uint64_t type;
	if (read_head(&type, length, err) < 0)
		return -1;
	return type == (*length ? FR_DATA : FR_END) ? 0 : cut_short(err);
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
	return daemon_is_gone ? records_flush(err) : 0;
}

const struct byte_sink data_records_out = { put_data };

static int move_exactly(int from, int to, size_t size, struct error *err)
{
	for (ssize_t n; size; size -= (size_t)n) {
		n = splice(from, NULL, to, NULL, size, 0);
		if (n <= 0)
			return n < 0 ? error_sys(err, "copy") : cut_short(err);
	}
	return 0;
}

static int copy_from_file(int fd, uint64_t most, struct error *err)
{
	static struct fd_source file;
	file.fd = fd;
	struct byte_source source = source_of_fd(&file);
	for (struct bytes piece; most; most -= piece.len) {
		if (source.next(source.context, &piece, err) < 0)
			return -1;
		piece.len = lesser(piece.len, most);
		if (!piece.len)
			break;
		if (put_data(NULL, piece, err) < 0)
			return -1;
	}
	return 0;
}

/* The pages go through a pipe of our own, since a record's length comes before its bytes. */
int records_from_file(int fd, uint64_t most, struct error *err)
{
	int ends[2];
	if (most < FLUSH_AT || pipe(ends) < 0)
		return copy_from_file(fd, most, err);
	auto_fd int stage_out = ends[0], stage_in = ends[1];
	fcntl(stage_in, F_SETPIPE_SZ, (int)FILE_RECORD_MAX);
	for (ssize_t n; most; most -= (uint64_t)n) {
		n = splice(fd, NULL, stage_in, NULL, lesser(most, FILE_RECORD_MAX), 0);
		if (n <= 0)
			return n < 0 ? copy_from_file(fd, most, err) : 0;
		field_put_head(&out, FR_DATA, (size_t)n);
		if (records_flush(err) < 0 ||
		    move_exactly(stage_out, STDOUT_FILENO, (size_t)n, err) < 0)
			return -1;
	}
	return 0;
}

int records_to_file(int fd, struct error *err)
{
	scoped(buffer) data = { 0 };
	for (bool can_splice = true;;) {
		uint64_t length;
		if (read_data_head(&length, err) < 0)
			return -1;
		if (!length)
			return 0;
		if (can_splice && move_exactly(STDIN_FILENO, fd, length, err) == 0)
			continue;
		/* That is the answer to the first try, before anything has moved. */
		if (can_splice && err->number != EINVAL)
			return -1;
		can_splice = false;
		if (read_exactly(&data, length, err) < 0)
			return -1;
		if (fd_write_all(fd, buffer_bytes(&data)) < 0)
			return error_sys(err, "write");
	}
}

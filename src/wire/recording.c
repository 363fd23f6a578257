#include "wire/recording.h"

#include <unistd.h>

#define STAMPS_SIZE 16
#define WRITE_END_SIZE (FIELD_OVERHEAD + 8)

void input_record_put(struct buffer *out, const struct input_record *record)
{
	field_put_head(out, record->kind, STAMPS_SIZE + record->sealed.len);
	buffer_add_uint(out, 8, record->time_ms);
	buffer_add_uint(out, 8, record->traffic_size);
	buffer_add(out, record->sealed);
}

bool input_record_parse(const struct field *field, struct input_record *record)
{
	*record = (struct input_record){ field->number, field->value };
	return bytes_split_uint(&record->sealed, 8, &record->time_ms) &&
	       bytes_split_uint(&record->sealed, 8, &record->traffic_size);
}

void record_reader_clear(struct record_reader *reader)
{
	buffer_clear(&reader->value);
}

static bool read_exactly(int fd, uint64_t offset, void *out, size_t length)
{
	return pread(fd, out, length, (off_t)offset) == (ssize_t)length;
}

bool record_reader_next(struct record_reader *reader, struct record_head *head)
{
	uint8_t raw[FIELD_OVERHEAD] = { 0 };
	struct bytes rest = bytes_of(raw, sizeof(raw));
	head->offset = reader->offset;
	if (!read_exactly(reader->fd, head->offset, raw, sizeof(raw)))
		return false;
	if (!field_split_head(&rest, &head->kind, &head->length))
		return false;
	reader->offset += FIELD_OVERHEAD + head->length;
	return head->kind && head->length <= RECORD_MAX;
}

bool record_reader_read(struct record_reader *reader, const struct record_head *head, size_t length,
			struct bytes *value)
{
	if (length > head->length)
		return false;
	buffer_drop(&reader->value, SIZE_MAX);
	uint8_t *room = buffer_room(&reader->value, length);
	if (!read_exactly(reader->fd, head->offset + FIELD_OVERHEAD, room, length))
		return false;
	buffer_grew(&reader->value, length);
	*value = buffer_bytes(&reader->value);
	return true;
}

void recording_end_write(struct buffer *out, uint64_t size_before)
{
	uint64_t size = size_before + out->len + WRITE_END_SIZE;
	field_put_head(out, RECORD_WRITE_END, 8);
	buffer_add_uint(out, 8, size);
}

static bool write_ends_at(int fd, uint64_t size)
{
	if (size < WRITE_END_SIZE)
		return false;
	scoped(buffer) expected = { 0 };
	recording_end_write(&expected, size - WRITE_END_SIZE);
	uint8_t found[WRITE_END_SIZE];
	return read_exactly(fd, size - WRITE_END_SIZE, found, sizeof(found)) &&
	       bytes_equal(bytes_of(found, sizeof(found)), buffer_bytes(&expected));
}

uint64_t recording_whole_size(int fd, uint64_t size)
{
	if (write_ends_at(fd, size))
		return size;
	scoped(record_reader) reader = { fd };
	uint64_t whole = 0;
	for (struct record_head head; record_reader_next(&reader, &head) && reader.offset <= size;)
		if (head.kind == RECORD_WRITE_END && write_ends_at(fd, reader.offset))
			whole = reader.offset;
	return whole;
}

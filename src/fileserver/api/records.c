#include "fileserver/api/records.h"

#define BATCH_SIZE KIB(256)

void records_clear(struct records *records)
{
	buffer_clear(&records->in);
	buffer_clear(&records->out);
}

int records_flush(struct records *records, struct error *err)
{
	if (fd_write_all(records->socket, buffer_bytes(&records->out)) < 0)
		return error_sys(err, "answer");
	buffer_drop(&records->out, SIZE_MAX);
	return 0;
}

int records_send(struct records *records, enum file_record type, struct bytes value,
		 struct error *err)
{
	field_put(&records->out, type, value);
	return records->out.len >= BATCH_SIZE ? records_flush(records, err) : 0;
}

static int cut_short(struct error *err)
{
	errno = EPROTO;
	return error_sys(err, "read the request");
}

static int read_record(struct records *records, struct field *record, struct error *err)
{
	if (records_flush(records, err) < 0)
		return -1;
	buffer_drop(&records->in, records->taken);
	records->taken = 0;
	for (;;) {
		struct bytes rest = buffer_bytes(&records->in);
		if (field_size(rest) > FIELD_OVERHEAD + FILE_RECORD_MAX)
			return cut_short(err);
		if (field_next(&rest, record)) {
			records->taken = records->in.len - rest.len;
			return 0;
		}
		uint8_t *room = buffer_room(&records->in, BATCH_SIZE);
		ssize_t length = read(records->socket, room, BATCH_SIZE);
		if (length <= 0)
			return cut_short(err);
		buffer_grew(&records->in, (size_t)length);
	}
}

int records_expect(struct records *records, enum file_record type, struct bytes *value,
		   struct error *err)
{
	struct field record;
	if (read_record(records, &record, err) < 0)
		return -1;
	*value = record.value;
	return record.number == type ? 0 : cut_short(err);
}

/* An FR_DATA record is never empty, and FR_END always is. */
static int next_data(void *context, struct bytes *piece, struct error *err)
{
	struct records *records = context;
	*piece = bytes_of("", 0);
	if (records->has_data_ended)
		return 0;
	struct field record;
	if (read_record(records, &record, err) < 0)
		return -1;
	if (record.number != (record.value.len ? FR_DATA : FR_END))
		return cut_short(err);
	records->has_data_ended = record.number == FR_END;
	*piece = record.value;
	return 0;
}

struct byte_source records_data_source(struct records *records)
{
	records->has_data_ended = false;
	return (struct byte_source){ next_data, records };
}

static int put_data(void *records, struct bytes data, struct error *err)
{
	while (data.len) {
		struct bytes piece;
		bytes_split(&data, lesser(data.len, FILE_RECORD_MAX), &piece);
		if (records_send(records, FR_DATA, piece, err) < 0)
			return -1;
	}
	return 0;
}

struct byte_sink records_data_sink(struct records *records)
{
	return (struct byte_sink){ put_data, records };
}

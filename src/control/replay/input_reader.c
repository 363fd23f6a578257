#include "control/replay/input_reader.h"

#include "base/fd.h"
#include "base/fiber.h"

struct input_reader input_reader_of(const struct db *db)
{
	return (struct input_reader){ db, .records.fd = -1 };
}

void input_reader_clear(struct input_reader *reader)
{
	fd_close(&reader->records.fd);
	record_reader_clear(&reader->records);
	buffer_clear(&reader->fields);
}

struct search {
	struct input_reader *reader;
	enum input_kind kind;
	struct input *input;
	bool is_found;
};

static int read_input(struct search *search, const struct record_head *head, struct error *err)
{
	struct input_reader *reader = search->reader;
	struct field field = { head->kind };
	struct input_record record;
	if (!record_reader_read(&reader->records, head, head->length, &field.value) ||
	    !input_record_parse(&field, &record))
		return error_set(err, ERR_PRECONDITION, "the recording is damaged");
	buffer_drop(&reader->fields, SIZE_MAX);
	if (input_unseal(reader->db, record.kind, record.sealed, &reader->fields, err) < 0)
		return -1;
	struct bytes fields = buffer_bytes(&reader->fields);
	*search->input = (struct input){ record.kind, (int64_t)field_get_u64(fields, IF_STEP),
					 (int64_t)record.time_ms, record.traffic_size, fields };
	reader->time_ms = search->input->time_ms;
	search->is_found = true;
	return 0;
}

/* A whole file ends with the end of a write, so any other end would lose inputs unnoticed. */
static int find_next(void *arg, struct error *err)
{
	struct search *search = arg;
	struct record_reader *records = &search->reader->records;
	struct record_head head;
	while (record_reader_next(records, &head)) {
		bool is_wanted =
			search->kind ? head.kind == search->kind : head.kind != RECORD_WRITE_END;
		if (is_wanted)
			return read_input(search, &head, err);
	}
	if (lseek(records->fd, 0, SEEK_END) != (off_t)head.offset)
		return error_set(err, ERR_PRECONDITION, "the recording is damaged");
	return 0;
}

enum lookup input_reader_next(struct input_reader *reader, enum input_kind kind,
			      struct input *input, struct error *err)
{
	struct search search = { reader, kind, input };
	if (fiber_offload(find_next, &search, err) < 0)
		return LOOKUP_FAILED;
	return search.is_found ? LOOKUP_FOUND : LOOKUP_ABSENT;
}

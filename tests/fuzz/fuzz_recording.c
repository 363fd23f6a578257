/* A recording's file, as a daemon mends it and reads its inputs, and as a replay looks into it. */
#include <sys/mman.h>

#include "base/fd.h"
#include "fuzz.h"
#include "gateway/recording/catalogue.h"

static void read_records(int fd, struct bytes file)
{
	scoped(record_reader) reader = { fd };
	struct bytes rest = file, value;
	for (struct record_head head; record_reader_next(&reader, &head);) {
		ENSURE(head.offset == file.len - rest.len);
		struct field field;
		bool is_whole = field_next(&rest, &field);
		ENSURE(record_reader_read(&reader, &head, head.length, &value) == is_whole);
		if (!is_whole)
			return;
		ENSURE(head.kind == field.number && bytes_equal(value, field.value));

		struct input_record input;
		if (!input_record_parse(&field, &input))
			continue;
		scoped(buffer) again = { 0 };
		input_record_put(&again, &input);
		ENSURE(bytes_equal(buffer_bytes(&again),
				   bytes_of(file.at + head.offset, FIELD_OVERHEAD + head.length)));
	}
}

/* Whatever a recording has listed, a replay that asks for it gets an answer. */
static void find_entries(struct catalogue *catalogue, uint64_t size)
{
	for (size_t i = 0; i < catalogue->count; i++) {
		const struct catalogue_entry *listed = &catalogue->entries[i];
		ENSURE(listed->offset < size && (!i || listed[-1].offset < listed->offset));
		if (listed->is_lookup)
			continue;
		struct catalogue_entry *entry;
		enum match match = catalogue_match(catalogue, &listed->key, &entry);
		ENSURE(listed->is_used ? match != MATCH_NONE : match == MATCH_EXACT);
		ENSURE(!entry->is_lookup && entry->key.route == listed->key.route);
		ENSURE(entry->is_used == (match == MATCH_REPEATED));
		entry->is_used = true;
	}
	const struct catalogue_entry *lookup = catalogue_find_lookup(catalogue, "a.test");
	ENSURE(!lookup || lookup->is_lookup);
	for (size_t i = 0; i < catalogue->unrecorded.count; i++)
		ENSURE(strlen(catalogue->unrecorded.items[i]) <= FINDING_TEXT_SIZE);
}

/* The first byte says how far into the file the replay starts. The rest is the file. */
void fuzz(struct bytes input)
{
	uint64_t share = next_byte(&input);
	auto_fd int fd = memfd_create("recording", MFD_CLOEXEC);
	ENSURE(fd >= 0 && fd_write_all(fd, input) == 0);

	uint64_t whole = recording_whole_size(fd, input.len);
	ENSURE(whole <= input.len && recording_whole_size(fd, whole) == whole);
	read_records(fd, input);

	scoped(catalogue) catalogue = { 0 };
	catalogue_load(&catalogue, fd, input.len * share / UINT8_MAX);
	find_entries(&catalogue, input.len);
}

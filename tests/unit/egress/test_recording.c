/* Tests the files of a recording, and how a replay finds its requests in them. */
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "gateway/recording/catalogue.h"
#include "gateway/recording/recorder.h"
#include "unit.h"

/* These tests run on no fiber. */
__attribute__((used)) void fake_fiber_share(void) __asm__("__wrap_fiber_share");
void fake_fiber_share(void)
{
}

__attribute__((used)) int fake_fiber_spawn(void) __asm__("__wrap_fiber_spawn");
int fake_fiber_spawn(void)
{
	return 0;
}

static int file_of(struct bytes contents)
{
	int fd = memfd_create("recording", MFD_CLOEXEC);
	if (fd < 0)
		abort();
	assert_int_equal(fd_write_all(fd, contents), 0);
	return fd;
}

static void an_input_record_keeps_its_form(void **state)
{
	const struct bytes stored = LITERAL("\3\0\22\0\0\0"
					    "\7\0\0\0\0\0\0\0"
					    "\0\0\0\0\1\0\0\0"
					    "ab");
	scoped(buffer) out = { 0 };
	input_record_put(&out, &(struct input_record){ 3, LITERAL("ab"), 7, MIB(4096) });
	assert_true(bytes_equal(buffer_bytes(&out), stored));

	struct field field;
	struct input_record record;
	assert_true(field_next(&(struct bytes){ stored.at, stored.len }, &field));
	assert_true(input_record_parse(&field, &record));
	assert_true(record.kind == 3 && record.time_ms == 7 && record.traffic_size == MIB(4096));
	assert_true(bytes_equal(record.sealed, bytes_of_text("ab")));
	for (field.value.len = 0; field.value.len <= 16; field.value.len++)
		assert_int_equal(input_record_parse(&field, &record), field.value.len == 16);
}

static void a_reader_stops_at_a_cut(void **state)
{
	scoped(buffer) file = { 0 };
	field_put(&file, 1, bytes_of_text("first"));
	field_put(&file, 2, bytes_of_text(""));
	field_put(&file, 3, bytes_of_text("third"));
	for (size_t size = 0; size <= file.len; size++) {
		auto_fd int fd = file_of(bytes_of(file.at, size));
		scoped(record_reader) reader = { fd };
		scoped(buffer) copy = { 0 };
		struct record_head head;
		struct bytes value;
		while (record_reader_next(&reader, &head) &&
		       record_reader_read(&reader, &head, head.length, &value)) {
			assert_int_equal(head.offset, copy.len);
			field_put(&copy, head.kind, value);
		}
		assert_int_equal(copy.len, size < 11 ? 0 : size < 17 ? 11 : size < 28 ? 17 : 28);
		assert_true(bytes_equal(buffer_bytes(&copy), bytes_of(file.at, copy.len)));
	}
}

static void a_reader_stays_within_a_record(void **state)
{
	auto_fd int fd = file_of((struct bytes)LITERAL("\1\0\3\0\0\0abc\2\0\0\0\0\0"));
	scoped(record_reader) reader = { fd };
	struct record_head head;
	struct bytes value;
	assert_true(record_reader_next(&reader, &head));
	assert_false(record_reader_read(&reader, &head, 4, &value));
	assert_true(record_reader_read(&reader, &head, 2, &value));
	assert_true(bytes_equal(value, bytes_of_text("ab")));
}

static void a_reader_refuses_damaged_heads(void **state)
{
	static const struct {
		uint32_t kind, length;
		bool is_sound;
	} cases[] = {
		{ 1, RECORD_MAX, true },
		{ 1, RECORD_MAX + 1 },
		{ 1, UINT32_MAX },
		{ 0, 0 }, /* what a crash leaves of blocks that were never written */
	};
	FOREACH(row, cases) {
		scoped(buffer) file = { 0 };
		field_put_head(&file, row->kind, row->length);
		auto_fd int fd = file_of(buffer_bytes(&file));
		scoped(record_reader) reader = { fd };
		if (record_reader_next(&reader, &(struct record_head){ 0 }) != row->is_sound)
			fail_msg("wrong answer in row %td", row - cases);
	}
}

static size_t add_write(struct buffer *file, struct bytes value)
{
	scoped(buffer) out = { 0 };
	field_put(&out, TRAFFIC_REPLY_BODY, value);
	recording_end_write(&out, file->len);
	buffer_add(file, buffer_bytes(&out));
	return file->len;
}

/* The second write holds a copy of the first, as when a guest downloads a recording. */
static void a_torn_write_is_left_out(void **state)
{
	scoped(buffer) file = { 0 }, copy = { 0 };
	size_t first = add_write(&file, bytes_of_text("first"));
	buffer_add(&copy, buffer_bytes(&file));
	size_t second = add_write(&file, buffer_bytes(&copy));
	auto_fd int whole = file_of(buffer_bytes(&file));
	for (size_t size = 0; size <= file.len; size++) {
		size_t expected = size < first ? 0 : size < second ? first : second;
		auto_fd int fd = file_of(bytes_of(file.at, size));
		assert_int_equal(recording_whole_size(fd, size), expected);
		assert_int_equal(recording_whole_size(whole, size), expected);
	}
	assert_int_equal(ftruncate(whole, 4096), 0);
	assert_int_equal(recording_whole_size(whole, 4096), second);
}

/* What is left out is a GET of a.test:443. */
struct request {
	const char *target, *body, *method, *range, *host;
	uint16_t port;
	bool is_unfinished; /* its body */
};

static void add_record(struct buffer *file, unsigned kind, uint64_t exchange, struct bytes value)
{
	field_put_head(file, kind, 8 + value.len);
	buffer_add_uint(file, 8, exchange);
	buffer_add(file, value);
}

static uint64_t begin_exchange(struct buffer *file, const struct request *request)
{
	uint64_t exchange = file->len;
	scoped(buffer) fields = { 0 };
	field_put_text(&fields, TF_HOST, request->host ?: "a.test");
	field_put_u64(&fields, TF_PORT, request->port ?: 443);
	field_put_text(&fields, TF_METHOD, request->method ?: "GET");
	field_put_text(&fields, TF_TARGET, request->target);
	field_put_u64(&fields, TF_HAS_BODY, request->body != NULL);
	field_put_text(&fields, TF_NAME, "Date");
	field_put_text(&fields, TF_VALUE, "then");
	field_put_text(&fields, TF_NAME, request->range ? "range" : NULL);
	field_put_text(&fields, TF_VALUE, request->range);
	add_record(file, TRAFFIC_REQUEST, exchange, buffer_bytes(&fields));
	return exchange;
}

static void add_exchange(struct buffer *file, const struct request *request)
{
	uint64_t exchange = begin_exchange(file, request);
	for (const char *at = request->body; at && *at; at++)
		add_record(file, TRAFFIC_REQUEST_BODY, exchange, bytes_of(at, 1));
	if (request->body && !request->is_unfinished)
		add_record(file, TRAFFIC_REQUEST_BODY, exchange, bytes_of_text(""));
	add_record(file, TRAFFIC_REPLY_BODY, exchange, bytes_of_text("reply"));
	add_record(file, TRAFFIC_END, exchange, bytes_of_text(""));
	recording_end_write(file, 0);
}

static void add_lookup(struct buffer *file, const char *name, uint64_t code)
{
	scoped(buffer) fields = { 0 };
	field_put_text(&fields, TF_HOST, name);
	field_put_u64(&fields, TF_STATUS, code);
	add_record(file, TRAFFIC_LOOKUP, file->len, buffer_bytes(&fields));
}

static void add_note(struct buffer *file, const char *text)
{
	scoped(buffer) fields = { 0 };
	field_put_text(&fields, TF_VALUE, text);
	add_record(file, TRAFFIC_UNRECORDED, file->len, buffer_bytes(&fields));
}

static struct catalogue catalogue_of(struct bytes file, uint64_t from)
{
	struct catalogue catalogue = { 0 };
	auto_fd int fd = file_of(file);
	catalogue_load(&catalogue, fd, from);
	return catalogue;
}

static struct request_key key_of(const struct request *request)
{
	struct error err;
	scoped(envelope) envelope = { .has_body = request->body };
	envelope.head.method = request->method ?: "GET";
	envelope.head.target = request->target;
	assert_done(envelope_add(&envelope, "Date", "now", &err));
	if (request->range)
		assert_done(envelope_add(&envelope, "Range", request->range, &err));
	struct request_key key =
		request_key_of(request->host ?: "a.test", request->port ?: 443, &envelope);
	if (request->body && *request->body)
		request_key_add_body(&key, bytes_of_text(request->body));
	if (request->body && !request->is_unfinished)
		request_key_add_body(&key, bytes_of_text(""));
	return key;
}

/* Uses the entry up, as a replay does. Adds the match's letter and the entry's index. */
static void play(struct catalogue *catalogue, const struct request *request, struct buffer *log)
{
	static const char letters[] = {
		[MATCH_BUT_QUERY] = 'q',
		[MATCH_BUT_BODY] = 'b',
		[MATCH_REPEATED] = 'r',
		[MATCH_EXACT] = '=',
	};
	struct request_key key = key_of(request);
	struct catalogue_entry *entry;
	enum match match = catalogue_match(catalogue, &key, &entry);
	assert_int_equal(entry == NULL, match == MATCH_NONE);
	if (!entry) {
		buffer_add_text(log, "-");
		return;
	}
	entry->is_used = true;
	buffer_printf(log, "%c%td", letters[match], entry - catalogue->entries);
}

static void requests_match_tolerantly_and_in_order(void **state)
{
	// clang-format off
	static const struct {
		struct request recorded[4], replayed[5];
		const char *matches;
	} cases[] = {
		{ { { 0 } }, { { "/a" } }, "-" },
		{ { { "/a" }, { "/a" } }, { { "/a" }, { "/a" }, { "/a" } }, "=0=1r1" },
		{ { { "/a" }, { "/b" } }, { { "/b" }, { "/a" }, { "/c" } }, "=1=0-" },
		{ { { "/a" } },
		  { { "/a", .method = "HEAD" }, { "/a", .host = "b.test" }, { "/a", .port = 80 },
		    { "/a/" } }, "----" },
		{ { { "/a", .range = "bytes=0-9" } },
		  { { "/a" }, { "/a", .range = "bytes=0-8" }, { "/a", .range = "bytes=0-9" } }, "--=0" },
		{ { { "/a?t=1&u=1" }, { "/a?t=2&u=2" } },
		  { { "/a?t=8&u=" }, { "/a?t=a=b&u=9" }, { "/a?t=7&u=7" } }, "q0q1-" },
		{ { { "/a?t=1" }, { "/a?t=2" } }, { { "/a?t=2" }, { "/a?t=9" } }, "=1q0" },
		{ { { "/a?t=1" } }, { { "/a" }, { "/a?" }, { "/a?u=1" }, { "/a?t=1&" } }, "----" },
		{ { { "/a", "one" }, { "/a", "two" } }, { { "/a", "two" }, { "/a", "one" } }, "=1=0" },
		{ { { "/a", "one" }, { "/a", "two" } },
		  { { "/a", "eno" }, { "/a", "" }, { "/a", "three" } }, "b0b1-" },
		{ { { "/a", "one" }, { "/a", "two" } },
		  { { "/a", "one" }, { "/a", "one" }, { "/a", "two" } }, "=0r0=1" },
		{ { { "/a?t=1", "one" }, { "/a?t=2", "two" } }, { { "/a?t=2", "one" } }, "b1" },
		{ { { "/a", "" } }, { { "/a" } }, "=0" },
		{ { { "/a", "one" } }, { { "/a", "o", .is_unfinished = true } }, "=0" },
		/* An upload is refused before its end, and then made again with a new timestamp. */
		{ { { "/a", "t", .is_unfinished = true }, { "/a", "time 1" } },
		  { { "/a", "time 2" }, { "/a", "time 3" }, { "/a", "time 4" } }, "=0b1r0" },
	};
	// clang-format on
	FOREACH(row, cases) {
		scoped(buffer) file = { 0 }, log = { 0 };
		for (const struct request *request = row->recorded; request->target; request++)
			add_exchange(&file, request);
		scoped(catalogue) catalogue = catalogue_of(buffer_bytes(&file), 0);
		for (const struct request *request = row->replayed; request->target; request++)
			play(&catalogue, request, &log);
		if (!text_equal(buffer_text(&log), row->matches))
			fail_msg("row %td gives %s", row - cases, buffer_text(&log));
	}
}

static void interleaved_bodies_stay_apart(void **state)
{
	scoped(buffer) file = { 0 }, log = { 0 };
	uint64_t one = begin_exchange(&file, &(struct request){ "/a", "" });
	uint64_t other = begin_exchange(&file, &(struct request){ "/a", "" });
	for (const char *const *piece = STRINGS("a", "x", "b", "y", "", ""); *piece; piece += 2) {
		add_record(&file, TRAFFIC_REQUEST_BODY, one, bytes_of_text(piece[0]));
		add_record(&file, TRAFFIC_REQUEST_BODY, other, bytes_of_text(piece[1]));
	}
	scoped(catalogue) catalogue = catalogue_of(buffer_bytes(&file), 0);
	play(&catalogue, &(struct request){ "/a", "xy" }, &log);
	play(&catalogue, &(struct request){ "/a", "ab" }, &log);
	assert_string_equal(buffer_text(&log), "=1=0");
}

static void what_had_ended_before_the_start_is_used(void **state)
{
	scoped(buffer) file = { 0 };
	add_exchange(&file, &(struct request){ "/ended" });
	add_record(&file, TRAFFIC_BROKEN, begin_exchange(&file, &(struct request){ "/broken" }),
		   bytes_of_text(""));
	add_lookup(&file, "a.test", 0);
	uint64_t under_way = begin_exchange(&file, &(struct request){ "/under-way" });
	uint64_t from = file.len;
	add_record(&file, TRAFFIC_END, under_way, bytes_of_text(""));
	add_lookup(&file, "a.test", 0);
	add_exchange(&file, &(struct request){ "/later" });
	scoped(catalogue) catalogue = catalogue_of(buffer_bytes(&file), from);
	assert_int_equal(catalogue.count, 6);
	for (size_t i = 0; i < catalogue.count; i++)
		assert_int_equal(catalogue.entries[i].is_used, i < 3);
}

static void lookups_are_answered_in_order(void **state)
{
	static const uint8_t codes[] = { 3, 0, 0 };
	scoped(buffer) file = { 0 };
	add_lookup(&file, "a.test", 3);
	add_lookup(&file, "b.test", 2);
	add_lookup(&file, "a.test", 0);
	add_exchange(&file, &(struct request){ "/", .host = "c.test" });
	scoped(catalogue) catalogue = catalogue_of(buffer_bytes(&file), 0);
	FOREACH(code, codes) {
		struct catalogue_entry *entry = catalogue_find_lookup(&catalogue, "a.test");
		assert_non_null(entry);
		assert_int_equal(entry->code, *code);
		entry->is_used = true;
	}
	assert_null(catalogue_find_lookup(&catalogue, "c.test"));
}

static void a_cut_file_gives_its_whole_requests(void **state)
{
	scoped(buffer) file = { 0 }, head = { 0 };
	begin_exchange(&head, &(struct request){ "/a", "body" });
	add_exchange(&file, &(struct request){ "/a", "body" });
	size_t second = file.len;
	add_exchange(&file, &(struct request){ "/b", "body" });
	for (size_t size = 0; size <= file.len; size++) {
		scoped(catalogue) catalogue = catalogue_of(bytes_of(file.at, size), 0);
		assert_int_equal(catalogue.count, (size >= head.len) + (size >= second + head.len));
	}
}

static void damage_is_named(void **state)
{
	scoped(buffer) file = { 0 };
	add_exchange(&file, &(struct request){ "/a" });
	size_t second = file.len;
	add_exchange(&file, &(struct request){ "/b" });
	memset(file.at + second, 0, FIELD_OVERHEAD);
	scoped(catalogue) catalogue = catalogue_of(buffer_bytes(&file), 0);
	assert_true(catalogue.count == 1 && catalogue.unrecorded.count == 1);
	assert_non_null(strstr(catalogue.unrecorded.items[0], "damaged"));
}

static void a_failed_write_is_finished_later_and_named(void **state)
{
	struct error err;
	struct rlimit usual;
	getrlimit(RLIMIT_FSIZE, &usual);
	signal(SIGXFSZ, SIG_IGN);
	auto_fd int fd = file_of(bytes_of_text(""));
	assert_done(recorder_start(fd, MIB(1), &err));
	recorder_note_lookup("before.test", 0);
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 10, usual.rlim_max });
	recorder_flush();
	recorder_note_lookup("after.test", 0);
	recorder_flush();
	setrlimit(RLIMIT_FSIZE, &usual);
	recorder_flush();

	uint64_t size = (uint64_t)lseek(fd, 0, SEEK_END);
	assert_int_equal(recording_whole_size(fd, size), size);
	scoped(catalogue) catalogue = { 0 };
	catalogue_load(&catalogue, fd, 0);
	assert_true(catalogue.count == 1 && catalogue_find_lookup(&catalogue, "before.test"));
	assert_int_equal(catalogue.unrecorded.count, 1);
	assert_non_null(strstr(catalogue.unrecorded.items[0], "disk"));
}

static void malformed_records_are_passed_over(void **state)
{
	scoped(buffer) file = { 0 }, log = { 0 };
	add_record(&file, TRAFFIC_END, 0, bytes_of_text(""));
	field_put(&file, TRAFFIC_REQUEST, bytes_of_text("short"));
	add_record(&file, TRAFFIC_REQUEST, 0, bytes_of_text("no fields"));
	add_record(&file, TRAFFIC_UNRECORDED, 0, bytes_of_text("no fields"));
	add_record(&file, 99, 0, bytes_of_text("of a later version"));
	begin_exchange(&file, &(struct request){ NULL });
	begin_exchange(&file, &(struct request){ "/a", .range = "a\r\nb" });
	add_exchange(&file, &(struct request){ "/a" });
	add_record(&file, TRAFFIC_REQUEST_BODY, UINT64_MAX, bytes_of_text("stray"));
	scoped(catalogue) catalogue = catalogue_of(buffer_bytes(&file), 0);
	assert_true(catalogue.count == 1 && catalogue.unrecorded.count == 0);
	play(&catalogue, &(struct request){ "/a" }, &log);
	assert_string_equal(buffer_text(&log), "=0");
}

static void notes_are_bounded_but_never_hide_a_full_recording(void **state)
{
	scoped(buffer) file = { 0 };
	add_note(&file, "twice");
	add_note(&file, "twice");
	for (int i = 0; i < 100; i++)
		add_note(&file, path_of("%d%2000s", i, "").text);
	add_record(&file, TRAFFIC_FULL, 0, bytes_of_text(""));
	add_record(&file, TRAFFIC_FULL, 0, bytes_of_text(""));
	scoped(catalogue) catalogue = catalogue_of(buffer_bytes(&file), 0);
	const struct strings *notes = &catalogue.unrecorded;
	assert_int_equal(notes->count, 65);
	assert_string_not_equal(notes->items[1], "twice");
	assert_in_range(strlen(notes->items[1]), 1, FINDING_TEXT_SIZE);
	assert_non_null(strstr(notes->items[64], "full"));
}

static void entries_are_bounded(void **state)
{
	scoped(buffer) file = { 0 };
	for (size_t i = 0; i < CATALOGUE_ENTRIES_MAX + 2; i++)
		add_record(&file, TRAFFIC_LOOKUP, 0, bytes_of_text(""));
	scoped(catalogue) catalogue = catalogue_of(buffer_bytes(&file), 0);
	assert_int_equal(catalogue.count, CATALOGUE_ENTRIES_MAX);
	assert_int_equal(catalogue.unrecorded.count, 1);
}

static void recorded_header_fields_are_checked(void **state)
{
	struct error err;
	scoped(buffer) fields = { 0 };
	scoped(envelope) sound = { 0 }, cut = { 0 }, split = { 0 };
	field_put_u64(&fields, TF_STATUS, 200);
	field_put_text(&fields, TF_NAME, "A");
	field_put_text(&fields, TF_VALUE, "");
	assert_done(traffic_read_fields(buffer_bytes(&fields), &sound, &err));
	assert_int_equal(sound.head.field_count, 1);
	assert_string_equal(h1_get(&sound.head, "a"), "");
	assert_fails(traffic_read_fields(bytes_of(fields.at, fields.len - 1), &cut, &err),
		     ERR_PRECONDITION, "damaged");
	field_put_text(&fields, TF_NAME, "B");
	field_put_text(&fields, TF_VALUE, "b\r\nC: c");
	assert_fails(traffic_read_fields(buffer_bytes(&fields), &split, &err), ERR_INVALID,
		     "malformed");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_input_record_keeps_its_form),
		cmocka_unit_test(a_reader_stops_at_a_cut),
		cmocka_unit_test(a_reader_stays_within_a_record),
		cmocka_unit_test(a_reader_refuses_damaged_heads),
		cmocka_unit_test(a_torn_write_is_left_out),
		cmocka_unit_test(requests_match_tolerantly_and_in_order),
		cmocka_unit_test(interleaved_bodies_stay_apart),
		cmocka_unit_test(what_had_ended_before_the_start_is_used),
		cmocka_unit_test(lookups_are_answered_in_order),
		cmocka_unit_test(a_cut_file_gives_its_whole_requests),
		cmocka_unit_test(damage_is_named),
		cmocka_unit_test(a_failed_write_is_finished_later_and_named),
		cmocka_unit_test(malformed_records_are_passed_over),
		cmocka_unit_test(notes_are_bounded_but_never_hide_a_full_recording),
		cmocka_unit_test(entries_are_bounded),
		cmocka_unit_test(recorded_header_fields_are_checked),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

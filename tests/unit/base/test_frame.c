#include "unit.h"
#include "wire/fields.h"
#include "wire/frame.h"

#define EPOCH 0x1122334455667788

static void put_sample(struct buffer *wire, uint64_t epoch)
{
	scoped(buffer) fields = { 0 };
	field_put_text(&fields, 7, "hi");
	field_put_u64(&fields, 14, 258);
	frame_put(wire, epoch, &(struct frame){ 5, 4, buffer_bytes(&fields) });
}

/* Agents in stored snapshots speak exactly this. */
static void the_encoding_is_frozen(void **state)
{
	static const struct bytes want = LITERAL("\xff\x00\xff\xff\xff\xff\xff"
						 "airlock\x00\xfe"
						 "\x88\x77\x66\x55\x44\x33\x22\x11"
						 "\1\0\0\0\2\0\0\0"
						 "\x17\0\0\0\5\0\0\0\4\0\0\0"
						 "\7\0\3\0\0\0hi\0"
						 "\x0e\0\x08\0\0\0\2\1\0\0\0\0\0\0"
						 "\x88\x77\x66\x55\x44\x33\x22\x11");
	scoped(buffer) wire = { 0 };
	greeting_put(&wire, &(struct greeting){ EPOCH, 1, 2 });
	put_sample(&wire, EPOCH);
	assert_int_equal(wire.len, want.len);
	assert_memory_equal(wire.at, want.at, want.len);
}

static void a_cut_frame_is_never_whole_and_both_sides_recover(void **state)
{
	scoped(buffer) sample = { 0 };
	put_sample(&sample, EPOCH);
	for (size_t cut = 1; cut < sample.len; cut++) {
		scoped(buffer) wire = { 0 };
		buffer_add(&wire, bytes_of(sample.at, cut));
		struct bytes in = buffer_bytes(&wire);
		struct frame frame;
		struct greeting greeting;
		assert_int_equal(frame_next(&in, EPOCH, &frame), FRAME_PARTIAL);

		greeting_put(&wire, &(struct greeting){ 42, 1, 1 });
		in = buffer_bytes(&wire);
		assert_int_not_equal(frame_next(&in, EPOCH, &frame), FRAME_WHOLE);
		assert_true(greeting_at_end(in, &greeting));
		assert_int_equal(greeting.epoch, 42);

		greeting_put(&wire, &(struct greeting){ 43, 1, 1 });
		put_sample(&wire, 43);
		in = buffer_bytes(&wire);
		assert_true(greeting_find_echo(&in, 43, &greeting));
		assert_int_equal(frame_next(&in, 43, &frame), FRAME_WHOLE);
		assert_string_equal(field_get_text(frame.fields, 7), "hi");
		assert_int_equal(field_get_u64(frame.fields, 14), 258);
	}
}

static void hostile_frames_are_broken(void **state)
{
	static const struct bytes cases[] = {
		LITERAL("\xff\xff\xff\x7f"),
		LITERAL("\0\0\0\0\1\0\0\0\1\0\0\0"
			"\2\0\0\0\0\0\0\0"),
		LITERAL("\6\0\0\0\1\0\0\0\1\0\0\0"
			"\1\0\xff\xff\xff\xff"
			"\1\0\0\0\0\0\0\0"),
	};
	FOREACH(wire, cases)
		assert_int_equal(
			frame_next(&(struct bytes){ wire->at, wire->len }, 1, &(struct frame){ 0 }),
			FRAME_BROKEN);
}

static void text_must_end_at_its_only_nul(void **state)
{
	static const struct bytes cases[] = { LITERAL(""), LITERAL("ab"), LITERAL("a\0b\0") };
	FOREACH(value, cases) {
		scoped(buffer) fields = { 0 };
		field_put(&fields, 1, *value);
		assert_null(field_get_text(buffer_bytes(&fields), 1));
	}
}

static void data_is_split_inside_a_marker(void **state)
{
	scoped(buffer) data = { 0 };
	buffer_add_text(&data, "abc");
	assert_int_equal(marker_free_length(buffer_bytes(&data)), 3);
	buffer_add(&data, greeting_marker);
	assert_int_equal(marker_free_length(buffer_bytes(&data)), 4);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_encoding_is_frozen),
		cmocka_unit_test(a_cut_frame_is_never_whole_and_both_sides_recover),
		cmocka_unit_test(hostile_frames_are_broken),
		cmocka_unit_test(text_must_end_at_its_only_nul),
		cmocka_unit_test(data_is_split_inside_a_marker),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

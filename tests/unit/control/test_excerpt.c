/* Tests what a history keeps of a process's output, and that no variable's value is in it. */
#include <inttypes.h>

#include "control/history/excerpt.h"
#include "prng.h"
#include "unit.h"

#define VALUE "s3cret-t0ken"
#define BOTH (CUT_AT_START | CUT_AT_END)

/* These tests run on no fiber. This is what another one does when it gets its turn. */
static void (*meanwhile)(void);

__attribute__((used)) void fake_fiber_share(void) __asm__("__wrap_fiber_share");
void fake_fiber_share(void)
{
	if (meanwhile)
		meanwhile();
}

static void add_value(struct masks *masks, const char *value)
{
	json_auto_t *variables = json_pack("{ss? si}", "NAME", value, "NUMBER", 12345678);
	masks_add_variables(masks, variables);
}

static void values_are_masked(void **state)
{
	static const struct {
		const char *values[2], *text, *masked;
		unsigned cut_ends;
	} cases[] = {
		{ { VALUE }, "", "", BOTH },
		{ { "" }, "12345678", "12345678", BOTH },
		{ { "12345" }, "12345", "12345" },
		{ { "123456" }, "a123456b123456123456", "a******b************" },
		{ { "%s%n%s" }, "a%s%n%s", "a******" },
		{ { "abcdef", "xabcdefx" }, "xabcdefx abcdef", "******** ******" },
		{ { "abcdef", "defghi" }, "-abcdefghi-", "-*********-" },
		{ { "abcabc" }, "-abcabcabc-", "-*********-" },
		{ { "aaaaaa" }, "aaaaaaa-aaaaa", "*******-aaaaa" },
		{ { "aabaabaa" }, "aabaabaaabaabaab", "***************b" },
		{ { "first-line\nend\r\nlast-line\n" },
		  "first-line\r\nend\r\nlast-line",
		  "**********\r\nend\r\n*********" },
		{ { VALUE }, "t0ken s3cret", "t0ken s3cret" },
		{ { VALUE }, "t0ken s3cret", "***** s3cret", CUT_AT_START },
		{ { VALUE }, "t0ken s3cret", "t0ken ******", CUT_AT_END },
		{ { VALUE }, "0ken s3cr", "**** ****", BOTH },
		{ { VALUE }, "ken s3c", "ken s3c", BOTH },
		{ { VALUE }, "ret-t", "*****", BOTH },
		{ { VALUE }, "ret-t", "ret-t", CUT_AT_END },
	};
	FOREACH(row, cases) {
		scoped(masks) masks = { 0 };
		scoped(buffer) text = { 0 };
		masks_add_variables(&masks, NULL);
		FOREACH(value, row->values)
			add_value(&masks, *value);
		buffer_add_text(&text, row->text);
		masks_apply(&masks, &text, row->cut_ends);
		if (!text_equal(buffer_text(&text), row->masked))
			fail_msg("'%s' has become '%s'", row->text, buffer_text(&text));
	}
}

/* Two letters make values that overlap themselves in every way. */
static void exactly_the_occurrences_are_masked(void **state)
{
	uint64_t prng = 1;
	for (int round = 0; round < 2000; round++) {
		char value[10] = "", plain[100] = "", expected[sizeof(plain)];
		size_t length = MASKED_LENGTH_MIN + prng_below(&prng, 4);
		for (size_t i = 0; i < length; i++)
			value[i] = prng_below(&prng, 4) ? 'a' : 'b';
		for (size_t i = 0; i < sizeof(plain) - 1; i++)
			plain[i] = prng_below(&prng, 4) ? 'a' : 'b';
		text_copy(expected, plain);
		for (const char *at = plain; (at = strstr(at, value)); at++)
			memset(expected + (at - plain), '*', length);

		scoped(masks) masks = { 0 };
		scoped(buffer) text = { 0 };
		add_value(&masks, value);
		buffer_add_text(&text, plain);
		masks_apply(&masks, &text, CUT_NOWHERE);
		assert_string_equal(buffer_text(&text), expected);
	}
}

static size_t count_unmasked(struct bytes text)
{
	size_t count = 0;
	for (size_t i = 0; i < text.len; i++)
		count += text.at[i] != '*';
	return count;
}

static void a_long_value_is_masked_wherever_it_is_cut(void **state)
{
	static const size_t lengths[] = { 255, 256, 257, 512, 600 };
	uint64_t prng = 2;
	FOREACH(length, lengths) {
		char value[601] = "";
		for (size_t i = 0; i < *length; i++)
			value[i] = (char)('a' + prng_below(&prng, 26));
		scoped(masks) masks = { 0 };
		add_value(&masks, value);
		for (size_t cut = 0; cut <= *length; cut++) {
			scoped(buffer) start = { 0 }, end = { 0 };
			buffer_add(&start, bytes_of(value, cut));
			buffer_add_text(&end, value + cut);
			masks_apply(&masks, &start, CUT_AT_END);
			masks_apply(&masks, &end, CUT_AT_START);
			assert_in_range(count_unmasked(buffer_bytes(&start)), 0, 3);
			assert_in_range(count_unmasked(buffer_bytes(&end)), 0, cut ? 3 : 0);
		}
	}
}

static const struct excerpt_limits small = { 8, 8, 8, UINT64_MAX }, timed = { 64, 64, 64, 10 };
static const struct masks no_masks;

static void add(struct excerpt *excerpt, enum piece_kind kind, const char *text)
{
	excerpt_add(excerpt, kind, 0, bytes_of_text(text));
}

/* Each piece is its kind's letter, its position, and its data. */
static void describe(struct bytes pieces, struct buffer *out)
{
	for (struct piece piece; piece_next(&pieces, &piece);)
		buffer_printf(out, "%c%" PRIu64 "[%.*s]", "?oerg"[piece.kind], piece.position,
			      (int)piece.data.len, piece.data.at);
	assert_int_equal(pieces.len, 0);
}

static void assert_takes(struct excerpt *excerpt, const struct masks *masks, bool has_ended,
			 const char *head_and_tail)
{
	scoped(excerpt_parts) parts = { 0 };
	scoped(buffer) text = { 0 };
	excerpt_take(excerpt, masks, has_ended, &parts);
	describe(buffer_bytes(&parts.head.pieces), &text);
	buffer_add_text(&text, "|");
	describe(buffer_bytes(&parts.tail.pieces), &text);
	assert_string_equal(buffer_text(&text), head_and_tail);
}

static void both_ends_are_kept_however_the_output_is_cut(void **state)
{
	static const char *const cases[][2] = {
		{ "", "|" },
		{ "abcdefg", "o0[abcdefg]|" },
		{ "abcdefgh", "o0[abcdefgh]|" },
		{ "abcdefghi", "o0[abcdefgh]|o8[i]" },
		{ "abcdefghijklmnop", "o0[abcdefgh]|o8[ijklmnop]" },
		{ "abcdefghijklmnopq", "o0[abcdefgh]|o9[jklmnopq]" },
		{ LETTERS, "o0[abcdefgh]|o44[STUVWXYZ]" },
	};
	FOREACH(row, cases)
		for (size_t size = 1; size <= sizeof(LETTERS); size++) {
			scoped(excerpt) excerpt = { &small };
			struct bytes rest = bytes_of_text((*row)[0]), chunk;
			while (rest.len && bytes_split(&rest, lesser(size, rest.len), &chunk))
				excerpt_add(&excerpt, PIECE_STDOUT, 0, chunk);
			assert_int_equal(excerpt.position, strlen((*row)[0]));
			assert_takes(&excerpt, &no_masks, true, (*row)[1]);
		}
}

static void parts_tell_what_they_cover(void **state)
{
	scoped(excerpt) excerpt = { &small, .position = 5 };
	scoped(excerpt_parts) parts = { 0 };
	add(&excerpt, PIECE_STDOUT, "abcdefghijklmno");
	add(&excerpt, PIECE_RESIZE, "80x24");
	excerpt_take(&excerpt, &no_masks, false, &parts);
	assert_true(parts.head.start == 5 && parts.head.end == 8);
	assert_true(parts.tail.start == 12 && parts.tail.end == 20);
	assert_takes(&excerpt, &no_masks, false, "|");
	add(&excerpt, PIECE_STDERR, "p");
	assert_takes(&excerpt, &no_masks, true, "|e20[p]");
}

static void only_close_pieces_of_one_stream_merge(void **state)
{
	scoped(excerpt) excerpt = { &timed };
	excerpt_add(&excerpt, PIECE_STDOUT, 100, bytes_of_text("a"));
	excerpt_add(&excerpt, PIECE_STDOUT, 110, bytes_of_text("b"));
	excerpt_add(&excerpt, PIECE_STDOUT, 111, bytes_of_text("c"));
	excerpt_add(&excerpt, PIECE_STDERR, 111, bytes_of_text("d"));
	excerpt_add(&excerpt, PIECE_RESIZE, 111, bytes_of_text("1x1"));
	excerpt_add(&excerpt, PIECE_RESIZE, 111, bytes_of_text("2x2"));
	excerpt_add(&excerpt, PIECE_STDERR, 111, bytes_of_text("e"));
	assert_takes(&excerpt, &no_masks, true, "o0[ab]o2[c]e3[d]r4[1x1]r4[2x2]e4[e]|");
}

static void no_flood_grows_an_excerpt(void **state)
{
	static const struct {
		enum piece_kind kinds[2];
		const char *data;
	} floods[] = {
		{ { PIECE_STDOUT, PIECE_STDOUT }, "abc" },
		{ { PIECE_STDOUT, PIECE_STDERR }, "a" },
		{ { PIECE_STDOUT, PIECE_STDERR }, "" },
		{ { PIECE_RESIZE, PIECE_RESIZE }, "1x1" },
		{ { PIECE_GAP, PIECE_GAP }, "" },
		{ { PIECE_GAP, PIECE_RESIZE }, "" },
		{ { PIECE_GAP, PIECE_STDOUT }, "a" },
	};
	FOREACH(flood, floods) {
		scoped(excerpt) excerpt = { &small };
		for (int i = 0; i < 10000; i++)
			add(&excerpt, flood->kinds[i % 2], flood->data);
		if (excerpt.pieces.len > KIB(2))
			fail_msg("flood %td holds %zu bytes", flood - floods, excerpt.pieces.len);
	}
}

static void a_value_is_masked_across_pieces(void **state)
{
	scoped(masks) masks = { 0 };
	scoped(excerpt) excerpt = { &small };
	add_value(&masks, VALUE);
	add(&excerpt, PIECE_STDOUT, "s3");
	add(&excerpt, PIECE_STDERR, "!");
	add(&excerpt, PIECE_STDOUT, "cret-t0ken.");
	assert_takes(&excerpt, &masks, true, "o0[**]e2[!]o3[*****]|o8[*****.]");
}

static void a_value_is_masked_beside_what_is_left_out(void **state)
{
	scoped(masks) masks = { 0 };
	scoped(excerpt) excerpt = { &small };
	add_value(&masks, VALUE);
	add(&excerpt, PIECE_STDOUT, "a " VALUE " " VALUE " b");
	assert_takes(&excerpt, &masks, true, "o0[a ******]|o21[****** b]");
}

/* The excerpt is as full as it gets, as it is when a guest has had to drop output. */
static void a_value_is_masked_beside_a_gap(void **state)
{
	scoped(masks) masks = { 0 };
	scoped(excerpt) excerpt = { &small };
	add_value(&masks, VALUE);
	add(&excerpt, PIECE_STDOUT, "abcdefghs3cr");
	add(&excerpt, PIECE_GAP, "");
	add(&excerpt, PIECE_STDOUT, "0ken");
	assert_takes(&excerpt, &masks, true, "o0[abcdefgh]|o8[****]g12[]o12[****]");
}

static void only_the_true_end_is_no_cut(void **state)
{
	scoped(masks) masks = { 0 };
	scoped(excerpt) running = { &timed }, ended = { &timed };
	add_value(&masks, VALUE);
	add(&running, PIECE_STDOUT, "t0ken s3cret");
	add(&ended, PIECE_STDOUT, "t0ken s3cret");
	assert_takes(&running, &masks, false, "o0[t0ken ******]|");
	assert_takes(&ended, &masks, true, "o0[t0ken s3cret]|");
}

/* As when it is typed into a terminal. Its first three bytes could be anything's. */
static void a_value_is_masked_across_takes(void **state)
{
	scoped(masks) masks = { 0 };
	add_value(&masks, VALUE);
	for (size_t size = 1; size <= strlen(VALUE); size++) {
		scoped(excerpt) excerpt = { &timed };
		scoped(buffer) kept = { 0 };
		struct bytes rest = bytes_of_text("<" VALUE ">"), chunk;
		while (rest.len && bytes_split(&rest, lesser(size, rest.len), &chunk)) {
			scoped(excerpt_parts) parts = { 0 };
			excerpt_add(&excerpt, PIECE_STDOUT, 0, chunk);
			excerpt_take(&excerpt, &masks, !rest.len, &parts);
			struct bytes pieces = buffer_bytes(&parts.head.pieces);
			for (struct piece piece; piece_next(&pieces, &piece);)
				buffer_add(&kept, piece.data);
		}
		if (*buffer_text(&kept) != '<' || !text_equal(buffer_text(&kept) + 4, "*********>"))
			fail_msg("in takes of %zu bytes: %s", size, buffer_text(&kept));
	}
}

static void a_take_after_a_loss_begins_with_a_cut(void **state)
{
	scoped(masks) masks = { 0 };
	scoped(excerpt) excerpt = { &small };
	add_value(&masks, VALUE);
	add(&excerpt, PIECE_STDOUT, "abcdefgh");
	assert_takes(&excerpt, &masks, false, "o0[abcdefgh]|");
	add(&excerpt, PIECE_STDOUT, VALUE "..");
	assert_takes(&excerpt, &masks, false, "|o14[******..]");
	add(&excerpt, PIECE_GAP, "");
	assert_takes(&excerpt, &masks, false, "|g22[]");
	add(&excerpt, PIECE_STDOUT, "t0ken.");
	assert_takes(&excerpt, &masks, true, "|o22[*****.]");
}

static struct excerpt shared;

static void add_to_shared(void)
{
	meanwhile = NULL;
	add(&shared, PIECE_STDOUT, "late");
}

static void output_may_come_during_a_take(void **state)
{
	scoped(masks) masks = { 0 };
	add_value(&masks, VALUE);
	shared = (struct excerpt){ &timed };
	add(&shared, PIECE_STDOUT, "early");
	meanwhile = add_to_shared;
	assert_takes(&shared, &masks, false, "o0[early]|");
	assert_takes(&shared, &masks, true, "o5[late]|");
	excerpt_clear(&shared);
}

static void the_stored_form_stays(void **state)
{
	const struct bytes stored = LITERAL("\2\0\22\0\0\0"
					    "\7\0\0\0\0\0\0\0"
					    "\3\0\0\0\0\0\0\0"
					    "ab");
	scoped(excerpt) excerpt = { &small, .position = 3 };
	excerpt_add(&excerpt, PIECE_STDERR, 7, bytes_of_text("ab"));
	assert_true(bytes_equal(buffer_bytes(&excerpt.pieces), stored));
	struct piece piece;
	for (size_t length = 0; length < stored.len; length++)
		assert_false(piece_next(&(struct bytes){ stored.at, length }, &piece));
	assert_false(piece_next(&(struct bytes)LITERAL("\1\0\2\0\0\0ab"), &piece));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(values_are_masked),
		cmocka_unit_test(exactly_the_occurrences_are_masked),
		cmocka_unit_test(a_long_value_is_masked_wherever_it_is_cut),
		cmocka_unit_test(both_ends_are_kept_however_the_output_is_cut),
		cmocka_unit_test(parts_tell_what_they_cover),
		cmocka_unit_test(only_close_pieces_of_one_stream_merge),
		cmocka_unit_test(no_flood_grows_an_excerpt),
		cmocka_unit_test(a_value_is_masked_across_pieces),
		cmocka_unit_test(a_value_is_masked_beside_what_is_left_out),
		cmocka_unit_test(a_value_is_masked_beside_a_gap),
		cmocka_unit_test(only_the_true_end_is_no_cut),
		cmocka_unit_test(a_value_is_masked_across_takes),
		cmocka_unit_test(a_take_after_a_loss_begins_with_a_cut),
		cmocka_unit_test(output_may_come_during_a_take),
		cmocka_unit_test(the_stored_form_stays),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

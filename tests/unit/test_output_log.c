#include "agent/output_log.h"
#include "unit.h"
#include "wire/fields.h"

static const uint8_t block[AGENT_CHUNK_MAX];

static void add_blocks(struct output_log *log, size_t count)
{
	while (count--)
		output_log_add(log, AF_STDOUT, bytes_of(block, sizeof(block)));
}

/* The number of the first chunk offered after `after`. */
static uint64_t first_after(struct output_log *log, uint64_t after)
{
	output_log_seek(log, after);
	return output_log_read(log).first;
}

static void a_chunk_grows_only_until_it_is_read(void **state)
{
	scoped(output_log) log;
	output_log_init(&log);
	output_log_add(&log, AF_STDOUT, bytes_of_text("a"));
	output_log_add(&log, AF_STDOUT, bytes_of_text("b"));
	output_log_add(&log, AF_STDERR, bytes_of_text("c"));
	assert_int_equal(log.newest, 2);
	struct output_span span = output_log_read(&log);
	struct field chunk = { 0 };
	assert_true(span.reaches_end && output_span_next(&span, &chunk));
	assert_true(chunk.number == AF_STDOUT && bytes_equal(chunk.value, bytes_of_text("ab")));
	output_log_add(&log, AF_STDERR, bytes_of_text("d"));
	assert_int_equal(log.newest, 3);
}

static void a_held_log_fills_up_and_drops_nothing_unread(void **state)
{
	scoped(output_log) log;
	output_log_init(&log);
	log.held = true;
	for (uint64_t received = 0; received < 200; received++) {
		while (!output_log_full(&log))
			add_blocks(&log, 1);
		assert_in_range(log.size, 1, OUTPUT_KEPT);
		assert_int_equal(first_after(&log, received), received + 1);
	}
	assert_int_equal(first_after(&log, 170), 171); /* what was lost in transit is still there */
}

static void an_unheld_log_drops_its_oldest_and_shows_the_gap(void **state)
{
	scoped(output_log) log;
	output_log_init(&log);
	add_blocks(&log, 100);
	assert_false(output_log_full(&log));
	assert_int_equal(first_after(&log, 0), 38);
	assert_int_equal(first_after(&log, 99), 100);
	assert_int_equal(first_after(&log, 5000), 38);
}

static void all_logs_share_a_budget_at_the_cost_of_the_oldest(void **state)
{
	struct output_log logs[8];
	size_t total = 0;
	FOREACH(log, logs) {
		output_log_init(log);
		log->held = log == logs;
		add_blocks(log, log->held ? 4 : 60);
	}
	FOREACH(log, logs)
		total += log->size;
	assert_in_range(total, OUTPUT_KEPT_IN_ALL - 2 * sizeof(block), OUTPUT_KEPT_IN_ALL);
	assert_int_equal(first_after(&logs[0], 0), 1);
	assert_int_equal(first_after(&logs[1], 0), 61);
	assert_int_equal(first_after(&logs[7], 0), 1);
	FOREACH(log, logs)
		output_log_clear(log);
}

static void finished_output_gives_way_before_a_running_commands(void **state)
{
	struct output_log logs[6];
	FOREACH(log, logs) {
		output_log_init(log);
		add_blocks(log, 60);
		if (log != logs)
			output_log_mark_exited(log);
	}
	assert_int_equal(first_after(&logs[0], 0), 1);
	assert_int_equal(first_after(&logs[1], 0), 61);
	FOREACH(log, logs)
		output_log_clear(log);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_chunk_grows_only_until_it_is_read),
		cmocka_unit_test(a_held_log_fills_up_and_drops_nothing_unread),
		cmocka_unit_test(an_unheld_log_drops_its_oldest_and_shows_the_gap),
		cmocka_unit_test(all_logs_share_a_budget_at_the_cost_of_the_oldest),
		cmocka_unit_test(finished_output_gives_way_before_a_running_commands),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "agent/commands/output_log.h"
#include "prng.h"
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

#define TURNS 6000

/* Each byte tells its place in its stream, and each chunk's place is noted as it is made. */
struct witness {
	struct output_log log;
	uint64_t written[2], received;
	struct {
		size_t stream;
		uint64_t start, length;
		bool was_read;
	} chunks[TURNS + 1];
	bool may_have_gap;
};

static uint8_t pattern[AGENT_CHUNK_MAX + 251];

static void write_some(struct witness *witness, uint64_t *prng)
{
	size_t stream = prng_below(prng, 4) == 0,
	       length = 1 + prng_below(prng, prng_below(prng, 3) ? AGENT_CHUNK_MAX : 99);
	const uint8_t *data = pattern + witness->written[stream] % 251;
	if (prng_below(prng, 2))
		data = memcpy(output_log_room(), data, length);
	output_log_add(&witness->log, stream ? AF_STDERR : AF_STDOUT, bytes_of(data, length));
	typeof(&witness->chunks[0]) chunk = &witness->chunks[witness->log.newest];
	if (!chunk->length)
		*chunk = (typeof(*chunk)){ stream, witness->written[stream] };
	assert_true(chunk->stream == stream && !chunk->was_read);
	chunk->length += length;
	witness->written[stream] += length;
	witness->may_have_gap |= !witness->log.held;
}

/* True if it met a gap. */
static bool read_some(struct witness *witness, bool reply_is_lost)
{
	output_log_seek(&witness->log, witness->received);
	struct output_span span = output_log_read(&witness->log);
	uint64_t number = span.first;
	bool has_gap = number > witness->received + 1;
	assert_true(has_gap ? witness->may_have_gap : number == witness->received + 1);
	for (struct field field; output_span_next(&span, &field); number++) {
		typeof(&witness->chunks[0]) chunk = &witness->chunks[number];
		assert_int_equal(field.number, chunk->stream ? AF_STDERR : AF_STDOUT);
		assert_true(bytes_equal(field.value,
					bytes_of(pattern + chunk->start % 251, chunk->length)));
		chunk->was_read = true;
	}
	assert_int_equal(span.reaches_end, number > witness->log.newest);
	witness->received = reply_is_lost ? witness->received : number - 1;
	witness->may_have_gap = !witness->log.held || (reply_is_lost && has_gap);
	return has_gap;
}

static void any_run_of_writes_and_reads_gives_each_byte_in_its_place(void **state)
{
	static struct witness witnesses[6];
	size_t gaps = 0, stalls = 0;
	for (size_t i = 0; i < sizeof(pattern); i++)
		pattern[i] = (uint8_t)(i % 251);
	for (uint64_t seed = 1; seed <= 10; seed++) {
		uint64_t prng = seed;
		memset(witnesses, 0, sizeof(witnesses));
		FOREACH(witness, witnesses) {
			output_log_init(&witness->log);
			witness->may_have_gap = true;
		}
		for (int turn = 0; turn < TURNS; turn++) {
			struct witness *witness = &PICK(&prng, witnesses);
			unsigned action = prng_below(&prng, 200);
			witness->log.held ^= action == 0;
			witness->may_have_gap |= !witness->log.held;
			if (action < 8)
				gaps += read_some(witness, action < 3);
			else if (output_log_full(&witness->log))
				stalls++;
			else
				write_some(witness, &prng);
			assert_in_range(witness->log.size, 0, OUTPUT_KEPT);
		}
		FOREACH(witness, witnesses)
			output_log_clear(&witness->log);
	}
	assert_true(gaps && stalls);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_chunk_grows_only_until_it_is_read),
		cmocka_unit_test(a_held_log_fills_up_and_drops_nothing_unread),
		cmocka_unit_test(an_unheld_log_drops_its_oldest_and_shows_the_gap),
		cmocka_unit_test(all_logs_share_a_budget_at_the_cost_of_the_oldest),
		cmocka_unit_test(finished_output_gives_way_before_a_running_commands),
		cmocka_unit_test(any_run_of_writes_and_reads_gives_each_byte_in_its_place),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Tests which of a recorded sandbox's checkpoints goes first. */
#include "control/sandboxes/recording/thinning.h"
#include "prng.h"
#include "unit.h"

static void the_least_missed_is_chosen(void **state)
{
	static const struct {
		size_t count;
		int64_t times[6];
		size_t chosen;
	} cases[] = {
		{ 0 },
		{ 1, { 10 } },
		{ 3, { 10, 11, 12 } },
		{ 4, { 10, 500, 999, 1000 }, 1 },
		{ 6, { 10, 20, 30, 40, 50, 60 }, 1 },
		{ 6, { 0, 400, 401, 402, 900, 1000 }, 2 },
		{ 6, { 0, 400, 800, 801, 802, 1000 }, 3 },
		{ 6, { 7, 7, 7, 7, 7, 7 }, 1 },
	};
	FOREACH(row, cases)
		if (thinning_choose(row->times, row->count) != row->chosen)
			fail_msg("wrong choice in row %td", row - cases);
}

static void the_ends_stay_even_if_the_clock_goes_back(void **state)
{
	uint64_t prng = 1;
	for (int round = 0; round < 1000; round++) {
		int64_t times[8];
		FOREACH(time, times)
			*time = prng_below(&prng, 4);
		assert_in_range(thinning_choose(times, COUNT(times)), 1, COUNT(times) - 3);
	}
}

static void checkpoints_grow_sparser_with_age(void **state)
{
	enum { KEPT = 30, TAKEN = 5000, APART = 1000 };
	int64_t times[KEPT + 1];
	size_t count = 0;
	for (int64_t taken = 0; taken < TAKEN; taken++) {
		times[count++] = taken * APART;
		if (count <= KEPT)
			continue;
		size_t chosen = thinning_choose(times, count--);
		memmove(times + chosen, times + chosen + 1, (count - chosen) * sizeof(*times));
	}
	assert_int_equal(times[0], 0);
	assert_int_equal(times[KEPT - 2], (TAKEN - 2) * APART);
	/* Going back to any moment loses no more time than has passed since. */
	for (size_t i = 1; i < KEPT - 1; i++)
		assert_in_range(times[i] - times[i - 1], APART, times[KEPT - 1] - times[i]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_least_missed_is_chosen),
		cmocka_unit_test(the_ends_stay_even_if_the_clock_goes_back),
		cmocka_unit_test(checkpoints_grow_sparser_with_age),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

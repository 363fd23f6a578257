/* The size that the loop file system is given for what it holds. */
#include "loopfs/sizing.h"
#include "unit.h"

#define PLENTY MIB(100000)

static uint64_t decide_mib(struct sizing *sizing, uint64_t size, uint64_t used, uint64_t pending,
			   uint64_t host_free, int64_t now)
{
	const struct btrfs_space space = { MIB(size), MIB(used), MIB(pending) };
	return sizing_decide(sizing, &space, host_free, now) >> 20;
}

static void small_changes_are_followed_closely(void **state)
{
	static const struct {
		uint64_t used, pending, want;
	} cases[] = {
		{ 1000, 0, 2024 }, { 1007, 0, 2024 }, { 1008, 0, 2032 },
		{ 985, 0, 2024 },  { 984, 0, 2008 },  { 1000, 255, 2024 },
	};
	FOREACH(row, cases) {
		struct sizing sizing = { 0 };
		assert_int_equal(decide_mib(&sizing, 2024, row->used, row->pending, PLENTY, 1),
				 row->want);
	}
}

static void a_burst_gets_room_to_go_on_and_keeps_it_for_a_while(void **state)
{
	struct sizing sizing = { 0 };
	assert_int_equal(decide_mib(&sizing, 2024, 1000, 0, PLENTY, 1), 2024);
	assert_int_equal(decide_mib(&sizing, 2024, 1000, 500, PLENTY, 100), 3024);
	assert_int_equal(decide_mib(&sizing, 3024, 1500, 0, PLENTY, 2100), 3024);
	assert_int_equal(decide_mib(&sizing, 3024, 1500, 0, PLENTY, 4100), 3024);
	assert_int_equal(decide_mib(&sizing, 3024, 1500, 0, PLENTY, 6100), 2524);
}

static void a_burst_gets_only_a_share_of_a_small_disk(void **state)
{
	struct sizing sizing = { 0 };
	assert_int_equal(decide_mib(&sizing, 2024, 1000, 0, MIB(400), 1), 2024);
	assert_int_equal(decide_mib(&sizing, 2024, 1500, 0, MIB(400), 100), 2624);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(small_changes_are_followed_closely),
		cmocka_unit_test(a_burst_gets_room_to_go_on_and_keeps_it_for_a_while),
		cmocka_unit_test(a_burst_gets_only_a_share_of_a_small_disk),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

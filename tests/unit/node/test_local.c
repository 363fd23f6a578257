/* The local node, as far as it goes without a VMM. */
#include "node/machine/host.h"
#include "unit.h"

static void become_ready(void *host)
{
	host_set_platform(host, &(struct platform){ 0 });
}

static void a_cancelled_build_lets_the_node_become_ready(void **state)
{
	static struct host host;
	assert_int_equal(fiber_spawn(become_ready, &host, &(struct error){ 0 }), 0);
	fiber_interrupt(fiber_self());
	alarm(10);
	host_await_platform(&host);
	alarm(0);
	assert_true(fiber_interrupted());
	fiber_clear_interrupt();
}

/* No two of these fit together, whatever else goes on in the file system. */
static uint64_t most_of_the_disk(void)
{
	return disk_free_mib() * 2 / 3;
}

static void booked_room_is_refused_to_others_and_kept_for_its_holder(void **state)
{
	struct error err;
	scoped(disk_claim) booked = { 0 }, other = { 0 };
	uint64_t mib = most_of_the_disk();
	assert_int_equal(disk_claim_book(&booked, 0, mib, &err), 0);
	assert_int_equal(disk_claim_book(&other, 0, mib, &err), -1);
	assert_int_equal(disk_claim_begin(&other, 0, mib, &err), -1);
	assert_int_equal(err.kind, ERR_CAPACITY);
	assert_int_equal(disk_claim_begin(&booked, 0, mib, &err), 0);
	assert_int_equal(disk_check(0, mib, &err), -1);
	disk_claim_clear(&booked);
	assert_int_equal(disk_check(0, mib, &err), 0);
}

static void finish_writing(void *claim)
{
	fiber_sleep(10);
	disk_claim_clear(claim);
}

static void a_writer_waits_for_the_room_that_another_leaves(void **state)
{
	struct error err;
	scoped(disk_claim) first = { 0 }, second = { 0 };
	assert_int_equal(disk_claim_begin(&first, 0, most_of_the_disk(), &err), 0);
	assert_int_equal(fiber_spawn(finish_writing, &first, &err), 0);
	assert_int_equal(disk_claim_begin(&second, 0, most_of_the_disk(), &err), 0);
	assert_int_equal(first.mib, 0);
}

static void a_file_that_cannot_be_looked_at_is_not_absent(void **state)
{
	assert_true(file_is_absent(AT_FDCWD, "/proc/self/no-such-file"));
	assert_false(file_is_absent(AT_FDCWD, "/proc/self/status"));
	assert_false(file_is_absent(-1, "in-no-folder"));
	assert_false(file_exists(-1, "in-no-folder"));
}

static int run_all(void *unused)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_cancelled_build_lets_the_node_become_ready),
		cmocka_unit_test(booked_room_is_refused_to_others_and_kept_for_its_holder),
		cmocka_unit_test(a_writer_waits_for_the_room_that_another_leaves),
		cmocka_unit_test(a_file_that_cannot_be_looked_at_is_not_absent),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

int main(void)
{
	return fiber_run(run_all, NULL);
}

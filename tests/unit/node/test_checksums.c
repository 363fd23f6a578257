#include "base/fiber.h"
#include "node/storage/checksums.h"
#include "node/storage/file_sums.h"
#include "scratch.h"
#include "unit.h"

#define SIZE (MIB(1) + 100)

static struct error err;

static int set_up(void **state)
{
	scratch_enter();
	write_noise(VM_DISK, 0, KIB(300), 1);
	write_noise(VM_DISK, MIB(1), 100, 2);
	return 0;
}

static int tear_down(void **state)
{
	scratch_leave();
	return 0;
}

static uint64_t whole_sum(void)
{
	uint64_t sum;
	auto_fd int fd = open(VM_DISK, O_RDONLY | O_CLOEXEC);
	assert_int_equal(file_sum(fd, &sum), 0);
	return sum;
}

/* Describes the disk as btrfs would, with the page at 8 KiB in an extent of its own. */
static uint64_t cached_sum(uint64_t file_system, uint64_t generation_of_page)
{
	const struct extent list[] = {
		{ 0, KIB(8), .generation = 1, .address = MIB(10) },
		{ KIB(8), KIB(4), .generation = generation_of_page, .address = MIB(20) },
		{ KIB(12), KIB(288), .generation = 1, .address = MIB(10), .skipped = KIB(12) },
		{ MIB(1), KIB(4), .generation = 1, .address = MIB(30) },
	};
	scoped(extents) extents = { .are_known = true, .file_system = file_system };
	buffer_add(&extents.list, bytes_of(list, sizeof(list)));
	uint64_t sum;
	auto_fd int fd = open(VM_DISK, O_RDONLY | O_CLOEXEC);
	assert_int_equal(file_sum_cached(fd, &extents, AT_FDCWD, DISK_SUMS, &sum), 0);
	return sum;
}

static void only_extents_that_are_new_are_read(void **state)
{
	uint64_t before = whole_sum();
	assert_int_equal(cached_sum(1, 5), before);
	write_noise(VM_DISK, KIB(8), KIB(4), 3);
	assert_int_not_equal(whole_sum(), before);
	assert_int_equal(cached_sum(1, 5), before);
	/* Its place on the device has been freed, and given to it again. */
	assert_int_equal(cached_sum(1, 6), whole_sum());
}

static void a_cache_that_is_damaged_or_from_elsewhere_is_not_used(void **state)
{
	cached_sum(1, 5);
	write_noise(VM_DISK, 0, 1, 3);
	assert_int_equal(cached_sum(2, 5), whole_sum());
	write_noise(DISK_SUMS, 24, 8, 4);
	assert_int_equal(cached_sum(2, 5), whole_sum());
	assert_int_equal(truncate(DISK_SUMS, 0), 0);
	assert_int_equal(cached_sum(2, 5), whole_sum());
}

static void zeros_count_as_holes_and_a_page_only_in_its_place(void **state)
{
	uint64_t before = whole_sum();
	write_noise(VM_DISK, KIB(300), KIB(500), 0);
	assert_int_equal(whole_sum(), before);

	write_noise(VM_DISK, 0, KIB(4), 3);
	write_noise(VM_DISK, KIB(4), KIB(4), 4);
	before = whole_sum();
	write_noise(VM_DISK, 0, KIB(4), 4);
	write_noise(VM_DISK, KIB(4), KIB(4), 3);
	assert_int_not_equal(whole_sum(), before);
}

static void assert_verified_until_changed(void)
{
	assert_done(checksums_verify(".", &err));
	assert_int_equal(truncate(VM_DISK, SIZE + 1), 0);
	assert_fails(checksums_verify(".", &err), ERR_PRECONDITION, "'disk' is damaged");
	assert_int_equal(truncate(VM_DISK, SIZE), 0);
	assert_done(checksums_verify(".", &err));
	write_text(VM_DISK, "changed");
	assert_fails(checksums_verify(".", &err), ERR_PRECONDITION, "'disk' is damaged");
}

static void what_is_written_verifies(void **state)
{
	assert_done(checksums_write(".", &(struct summed_file){ VM_DISK, VM_DISK }, 1, &err));
	assert_verified_until_changed();
}

/* Stored snapshots depend on these values. The first is what release 0.1.0 computes. */
static void format_1_verifies(void **state)
{
	write_text(CHECKSUMS_FILE, "{\"format\":1,\"files\":{\"disk\":\"22f4196df878384b\"}}");
	assert_verified_until_changed();
}

static void format_2_verifies(void **state)
{
	write_text(CHECKSUMS_FILE, "{\"format\":2,\"files\":{\"disk\":\"e6ba1762f89cd29a\"}}");
	assert_verified_until_changed();
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

static int run_all(void *unused)
{
	const struct CMUnitTest tests[] = {
		TEST(only_extents_that_are_new_are_read),
		TEST(a_cache_that_is_damaged_or_from_elsewhere_is_not_used),
		TEST(zeros_count_as_holes_and_a_page_only_in_its_place),
		TEST(what_is_written_verifies),
		TEST(format_1_verifies),
		TEST(format_2_verifies),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

int main(void)
{
	return fiber_run(run_all, NULL);
}

#include "node/storage/disk_room.h"

#include <inttypes.h>
#include <sys/statvfs.h>

#include "base/fiber.h"

#define WRITERS_AWAITED MINUTES(10)

/* A process has one data folder, which its node and its remote store both write to. */
static struct {
	uint64_t booked_mib, writing_mib;
	struct waitq released;
} claims;

uint64_t disk_free_mib(void)
{
	struct statvfs disk;
	if (statvfs(".", &disk) < 0)
		return 0;
	return disk.f_bavail * disk.f_frsize >> 20;
}

uint64_t disk_total_mib(void)
{
	struct statvfs disk;
	if (statvfs(".", &disk) < 0)
		return 0;
	return disk.f_blocks * disk.f_frsize >> 20;
}

uint64_t disk_mib_of(uint64_t bytes)
{
	return (bytes + MIB(1) - 1) >> 20;
}

static int check_free(uint64_t mib, struct error *err)
{
	if (disk_free_mib() < mib)
		return error_set(err, ERR_CAPACITY,
				 "the host has less than %" PRIu64 " MiB of free disk", mib);
	return 0;
}

int disk_check(uint64_t reserve_mib, uint64_t mib, struct error *err)
{
	return check_free(reserve_mib + claims.booked_mib + claims.writing_mib + mib, err);
}

int disk_claim_book(struct disk_claim *claim, uint64_t reserve_mib, uint64_t mib, struct error *err)
{
	if (disk_check(reserve_mib, mib, err) < 0)
		return -1;
	claim->mib += mib;
	claims.booked_mib += mib;
	return 0;
}

int disk_claim_begin(struct disk_claim *claim, uint64_t reserve_mib, uint64_t mib,
		     struct error *err)
{
	/* If room has been lost since several were booked, the first to begin still get theirs. */
	bool is_booked = claim->mib && !claim->is_writing;
	int64_t deadline = deadline_in(WRITERS_AWAITED);
	if (claim->is_writing)
		disk_claim_clear(claim);
	for (;;) {
		uint64_t needed_mib = reserve_mib + mib + (is_booked ? 0 : claims.booked_mib);
		if (check_free(needed_mib, err) < 0)
			return -1;
		if (!mib)
			break;
		if (check_free(needed_mib + claims.writing_mib, err) == 0)
			break;
		if (!waitq_wait(&claims.released, deadline)) /* the check has filled `err` */
			return -1;
	}
	disk_claim_clear(claim);
	*claim = (struct disk_claim){ mib, true };
	claims.writing_mib += mib;
	return 0;
}

void disk_claim_clear(struct disk_claim *claim)
{
	if (claim->is_writing)
		claims.writing_mib -= claim->mib;
	else
		claims.booked_mib -= claim->mib;
	*claim = (struct disk_claim){ 0 };
	waitq_wake(&claims.released);
}

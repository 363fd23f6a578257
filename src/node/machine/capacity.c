#include "node/machine/capacity.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/file.h"

/* A disk has recovered only well above the reserve, or a guest that was resumed would be paused
 * again at once. */
#define RECOVERED_AT_MIB 128

static uint64_t meminfo_mib(const char *label)
{
	scoped(buffer) text = { 0 };
	struct error ignored;
	if (file_read(AT_FDCWD, "/proc/meminfo", &text, &ignored) < 0)
		return 0;
	const char *line = strstr(buffer_text(&text), label);
	if (!line)
		return 0;
	return strtoull(line + strlen(label), NULL, 10) / 1024;
}

uint64_t capacity_default_memory_mib(void)
{
	uint64_t total = meminfo_mib("MemTotal:");
	uint64_t reserve = greater(total / 8, 512);
	return total > reserve ? total - reserve : 0;
}

uint64_t capacity_cost_mib(const struct vmm_driver *driver, const struct vm_size *size)
{
	if (!driver)
		driver = &qemu_driver;
	uint64_t page_tables_mib =
		size->memory_mib / 64; /* and whatever else grows with the guest */
	return size->memory_mib + page_tables_mib + driver->overhead_mib;
}

bool capacity_disk_is_low(const struct capacity *capacity)
{
	return disk_free_mib() < greater(capacity->disk_reserve_mib, DISK_FULL_MIB);
}

bool capacity_disk_has_recovered(const struct capacity *capacity)
{
	return disk_free_mib() >= capacity->disk_reserve_mib + RECOVERED_AT_MIB;
}

uint64_t capacity_available_memory_mib(void)
{
	return meminfo_mib("MemAvailable:");
}

static int check_memory(const struct capacity *capacity, uint64_t cost_mib, struct error *err)
{
	if (capacity->promised_mib + cost_mib > capacity->memory_mib)
		error_set(err, ERR_CAPACITY,
			  "no room for %" PRIu64 " MiB: sandboxes hold %" PRIu64
			  " of the server's %" PRIu64 " MiB",
			  cost_mib, capacity->promised_mib, capacity->memory_mib);
	else if (capacity_available_memory_mib() < cost_mib)
		error_set(err, ERR_CAPACITY, "the host is short of memory");
	else
		return 0;
	err->errnum = ENOMEM;
	return -1;
}

int capacity_check(const struct capacity *capacity, uint64_t cost_mib, struct error *err)
{
	if (capacity->sandboxes >= capacity->max_sandboxes)
		return error_set(err, ERR_CAPACITY,
				 "the server runs as many sandboxes as it may (%" PRIu64 ")",
				 capacity->max_sandboxes);
	if (disk_check(capacity->disk_reserve_mib, 0, err) < 0)
		return -1;
	return check_memory(capacity, cost_mib, err);
}

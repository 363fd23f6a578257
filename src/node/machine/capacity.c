#include "node/machine/capacity.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/file.h"

static uint64_t meminfo_mib(const char *label)
{
	scoped(buffer) text = { 0 };
	struct error err;
	const char *line = file_read(AT_FDCWD, "/proc/meminfo", &text, &err) < 0
				   ? NULL
				   : strstr(buffer_text(&text), label);
	return line ? strtoull(line + strlen(label), NULL, 10) / 1024 : 0;
}

uint64_t capacity_default_memory_mib(void)
{
	uint64_t total = meminfo_mib("MemTotal:"), reserve = greater(total / 8, 512);
	return total > reserve ? total - reserve : 0;
}

/* The fraction is for page tables and the like, which grow with the guest. */
uint64_t capacity_cost_mib(const struct vmm_driver *driver, const struct vm_size *size)
{
	return size->memory_mib + size->memory_mib / 64 +
	       (driver ? driver : &qemu_driver)->overhead_mib;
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

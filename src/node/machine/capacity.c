#include "node/machine/capacity.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/fiber.h"
#include "base/file.h"

/* A disk has recovered only well above the reserve, or a guest that was resumed would be paused
 * again at once. */
#define RECOVERED_AT_MIB 128
/* Page tables, and whatever else grows with a guest, take one part in this many of its memory. */
#define MEMORY_PER_PAGE_TABLE 64
/* More than a few vCPUs for each of the host's processors make a guest too slow to boot. */
#define VCPUS_PER_CPU 2
/* Disks are sparse, so even a small host allows this much. */
#define DISK_ALWAYS_ALLOWED_MIB 131072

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

static uint64_t overhead_mib(const struct vmm_driver *driver)
{
	return (driver ? driver : &qemu_driver)->overhead_mib;
}

uint64_t capacity_cost_mib(const struct vmm_driver *driver, const struct vm_size *size)
{
	return size->memory_mib + size->memory_mib / MEMORY_PER_PAGE_TABLE + overhead_mib(driver);
}

static struct ceiling ceiling_of_flag(const char *flag, uint64_t most)
{
	struct ceiling ceiling = { .most = most };
	text_print(ceiling.cause, "the operator has set %s", flag);
	return ceiling;
}

static struct ceiling vcpu_ceiling(const struct capacity *capacity)
{
	if (capacity->largest.vcpu)
		return ceiling_of_flag("--max-sandbox-cpus", capacity->largest.vcpu);
	uint64_t cpus = uv_available_parallelism();
	struct ceiling ceiling = { .most = VCPUS_PER_CPU * cpus };
	text_print(ceiling.cause, "the host has %" PRIu64 " CPUs", cpus);
	return ceiling;
}

/* The flag can only lower this ceiling, since a larger sandbox would never find room. */
static struct ceiling memory_ceiling(const struct capacity *capacity,
				     const struct vmm_driver *driver)
{
	uint64_t host_mib = meminfo_mib("MemTotal:");
	uint64_t room_mib = lesser(host_mib, capacity->memory_mib);
	uint64_t spare_mib = room_mib - lesser(room_mib, overhead_mib(driver));
	uint64_t most = spare_mib * MEMORY_PER_PAGE_TABLE / (MEMORY_PER_PAGE_TABLE + 1);
	if (capacity->largest.memory_mib && capacity->largest.memory_mib <= most)
		return ceiling_of_flag("--max-sandbox-memory", capacity->largest.memory_mib);

	struct ceiling ceiling = { .most = most };
	if (room_mib == host_mib)
		text_print(ceiling.cause, "the host has %" PRIu64 " MiB", host_mib);
	else
		text_print(ceiling.cause,
			   "the host has %" PRIu64 " MiB for all sandboxes (--max-memory)",
			   room_mib);
	return ceiling;
}

static struct ceiling disk_ceiling(const struct capacity *capacity)
{
	if (capacity->largest.disk_mib)
		return ceiling_of_flag("--max-sandbox-disk", capacity->largest.disk_mib);
	uint64_t host_mib = disk_total_mib();
	return (struct ceiling){
		.most = greater(host_mib, DISK_ALWAYS_ALLOWED_MIB),
		.cause = "the host's disk is smaller, and --max-sandbox-disk is not set",
	};
}

struct ceilings capacity_ceilings(const struct capacity *capacity, const struct vmm_driver *driver)
{
	return (struct ceilings){
		.vcpu = vcpu_ceiling(capacity),
		.memory_mib = memory_ceiling(capacity, driver),
		.disk_mib = disk_ceiling(capacity),
	};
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

int capacity_check_memory(const struct capacity *capacity, uint64_t cost_mib, struct error *err)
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
	return capacity_check_memory(capacity, cost_mib, err);
}

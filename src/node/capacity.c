#include "node/capacity.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/statvfs.h>

#include "base/file.h"

#define FREE_DISK_MIN_MIB 1024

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

int capacity_check(const struct capacity *capacity, const struct vm_size *size, struct error *err)
{
	if (capacity->sandboxes >= capacity->max_sandboxes)
		return error_set(err, ERR_CAPACITY,
				 "the server runs as many sandboxes as it may (%" PRIu64 ")",
				 capacity->max_sandboxes);
	if (capacity->promised_mib + size->memory_mib > capacity->memory_mib)
		return error_set(err, ERR_CAPACITY,
				 "no room for %" PRIu64 " MiB: sandboxes hold %" PRIu64
				 " of the server's %" PRIu64 " MiB",
				 size->memory_mib, capacity->promised_mib, capacity->memory_mib);
	if (meminfo_mib("MemAvailable:") < size->memory_mib)
		return error_set(err, ERR_CAPACITY, "the host is short of memory");
	struct statvfs disk;
	if (statvfs(".", &disk) < 0 || disk.f_bavail * disk.f_frsize < MIB(FREE_DISK_MIN_MIB))
		return error_set(err, ERR_CAPACITY, "the host has less than %d MiB of free disk",
				 FREE_DISK_MIN_MIB);
	return 0;
}

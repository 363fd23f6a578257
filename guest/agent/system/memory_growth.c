#include "agent/system/memory_growth.h"

#include <errno.h>
#include <sys/sysinfo.h>

#include "agent/commands/cgroups.h"
#include "agent/link.h"
#include "agent/system/modules.h"
#include "base/file.h"

#define DRIVER "/sys/bus/virtio/drivers/virtio_mem"
#define NEW_BLOCKS "/sys/devices/system/memory/auto_online_blocks"

static uint64_t memory_at_boot; /* 0 until the driver is loaded */

static uint64_t total_memory(void)
{
	struct sysinfo system = { 0 };
	sysinfo(&system);
	return (uint64_t)system.totalram * system.mem_unit;
}

/* The driver is loaded only now, so that a guest which never grows does not pay for it. Returns -1
 * with errno set, as the next does. */
static int get_ready(void)
{
	if (!memory_at_boot)
		memory_at_boot = total_memory();
	struct error err;
	modules_load("virtio_mem");
	if (file_exists(AT_FDCWD, DRIVER) && file_set(AT_FDCWD, NEW_BLOCKS, &err, "online") == 0)
		return 0;
	errno = EOPNOTSUPP;
	return -1;
}

static int take_memory(uint64_t added)
{
	if (total_memory() + MIB(HOTPLUG_BLOCK_MIB) <= memory_at_boot + added) {
		errno = EAGAIN;
		return -1;
	}
	struct error err;
	if (cgroups_allow_added_memory(added, &err) == 0)
		return 0;
	errno = err.errnum;
	return -1;
}

void memory_growth_request(uint32_t tag, struct bytes request)
{
	uint64_t added = field_get_u64(request, AF_LENGTH);
	int result = added ? take_memory(added) : get_ready();
	if (result < 0)
		link_fail(tag, STEP_OTHER, errno);
	else
		link_reply(tag, NULL);
}

#include "node/machine/resize.h"

#include <errno.h>

#include "wire/fields.h"

#define PROBE_TIMEOUT SECONDS(30)
#define GROWTH_TIMEOUT MINUTES(3)
#define ASKED_AGAIN_AFTER 20

int machine_set_size(struct machine *machine, const struct vm_size *size, struct error *err)
{
	struct manifest *manifest = &machine->files.manifest;
	if (manifest_load(machine->files.folder, manifest, err) < 0)
		return -1;
	struct vm_size wanted = *size;
	wanted.disk_mib = greater(wanted.disk_mib, manifest->size.disk_mib);
	if (memcmp(&wanted, &manifest->size, sizeof(wanted)) == 0)
		return 0;
	manifest->size = wanted;
	return files_offload(files_take_size, &machine->files, err);
}

static int ask_to_grow(struct machine *machine, uint64_t bytes, int64_t deadline, struct error *err)
{
	scoped(agent_call) call = { .type = AGENT_GROW_DISK };
	field_put_u64(&call.request, AF_LENGTH, bytes);
	return guest_link_ask(machine->instance->guest, &call, deadline, err);
}

/* The guest's kernel takes a moment to notice that its drive has grown. */
static int grow_file_system(struct machine *machine, uint64_t bytes, struct error *err)
{
	int64_t deadline = deadline_in(GROWTH_TIMEOUT);
	while (ask_to_grow(machine, bytes, deadline, err) < 0)
		if (err->errnum != EAGAIN || now_ms() >= deadline ||
		    !fiber_sleep(ASKED_AGAIN_AFTER))
			return -1;
	return 0;
}

enum disk_growth machine_grow_disk(struct machine *machine, uint64_t disk_mib, struct error *err)
{
	if (ask_to_grow(machine, 0, deadline_in(PROBE_TIMEOUT), err) < 0) {
		/* The agent, or the file system, is an earlier release's. */
		bool needs_boot = err->errnum == ENOSYS || err->errnum == EOPNOTSUPP;
		return needs_boot ? GROWTH_NEEDS_BOOT : GROWTH_FAILED;
	}
	struct vm_size *size = &machine->files.manifest.size;
	size->disk_mib = greater(size->disk_mib, disk_mib);
	if (files_offload(files_take_size, &machine->files, err) < 0)
		return GROWTH_FAILED;
	if (instance_grow_disk(machine->instance, size->disk_mib, err) < 0)
		return GROWTH_FAILED;
	if (grow_file_system(machine, MIB(size->disk_mib), err) < 0)
		return GROWTH_FAILED;
	return GROWTH_DONE;
}

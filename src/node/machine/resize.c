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
	manifest->hotplug = (struct vm_hotplug){ 0 };
	return files_offload(files_take_size, &machine->files, err);
}

static int ask_to_grow(struct machine *machine, enum agent_message what, uint64_t bytes,
		       int64_t deadline, struct error *err)
{
	scoped(agent_call) call = { .type = what };
	field_put_u64(&call.request, AF_LENGTH, bytes);
	return guest_link_ask(machine->instance->guest, &call, deadline, err);
}

/* Returns GROWTH_DONE if the guest can grow while it runs. */
static enum growth probe_guest(struct machine *machine, enum agent_message what, struct error *err)
{
	if (ask_to_grow(machine, what, 0, deadline_in(PROBE_TIMEOUT), err) == 0)
		return GROWTH_DONE;
	/* The agent or the file system is an earlier release's, or the kernel lacks a driver. */
	bool needs_boot = err->errnum == ENOSYS || err->errnum == EOPNOTSUPP;
	return needs_boot ? GROWTH_NEEDS_BOOT : GROWTH_FAILED;
}

/* The guest's kernel takes a moment to notice that its hardware has grown. */
static enum growth await_guest(struct machine *machine, enum agent_message what, uint64_t bytes,
			       struct error *err)
{
	int64_t deadline = deadline_in(GROWTH_TIMEOUT);
	while (ask_to_grow(machine, what, bytes, deadline, err) < 0)
		if (err->errnum != EAGAIN || now_ms() >= deadline ||
		    !fiber_sleep(ASKED_AGAIN_AFTER))
			return GROWTH_FAILED;
	return GROWTH_DONE;
}

/* The manifest is stored first, so that no snapshot holds more than its manifest says. */
static int take_size(struct machine *machine, const struct manifest *grown, struct error *err)
{
	struct machine_files files = machine->files;
	files.manifest = *grown;
	if (files_offload(files_take_size, &files, err) < 0)
		return -1;
	machine->files.manifest = *grown;
	return instance_take_size(machine->instance, grown, err);
}

enum growth machine_grow_disk(struct machine *machine, uint64_t disk_mib, struct error *err)
{
	enum growth ability = probe_guest(machine, AGENT_GROW_DISK, err);
	if (ability != GROWTH_DONE)
		return ability;
	struct manifest grown = machine->files.manifest;
	grown.size.disk_mib = greater(grown.size.disk_mib, disk_mib);
	if (take_size(machine, &grown, err) < 0)
		return GROWTH_FAILED;
	struct vm *vm = machine_vm(machine);
	if (vm->driver->grow_disk(vm, err) < 0)
		return GROWTH_FAILED;
	return await_guest(machine, AGENT_GROW_DISK, MIB(grown.size.disk_mib), err);
}

enum growth machine_grow_memory(struct machine *machine, uint64_t memory_mib, struct error *err)
{
	struct manifest grown = machine->files.manifest;
	if (memory_mib < grown.size.memory_mib || memory_mib > manifest_memory_span_mib(&grown))
		return GROWTH_NEEDS_BOOT;
	grown.hotplug.plugged_mib += memory_mib - grown.size.memory_mib;
	grown.size.memory_mib = memory_mib;
	if (!grown.hotplug.plugged_mib)
		return GROWTH_DONE;

	enum growth ability = probe_guest(machine, AGENT_GROW_MEMORY, err);
	if (ability != GROWTH_DONE)
		return ability;
	if (take_size(machine, &grown, err) < 0)
		return GROWTH_FAILED;
	struct vm *vm = machine_vm(machine);
	if (vm->driver->plug_memory(vm, err) < 0)
		return GROWTH_FAILED;
	return await_guest(machine, AGENT_GROW_MEMORY, MIB(grown.hotplug.plugged_mib), err);
}

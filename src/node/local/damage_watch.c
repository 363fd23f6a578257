#include "node/local/damage_watch.h"

#include "node/storage/read_errors.h"

#define LOOKED_AT_EVERY SECONDS(1)

/* KVM reads a missing page in the background, and after a failure has the guest fault on it again,
 * for ever. An emulator dies of SIGBUS instead. */
static bool hides_bad_memory(const struct vm *vm)
{
	return vm->kvm;
}

static bool hides_bad_disk(const struct vm *vm)
{
	return !vm->driver->stops_at_failed_read;
}

static void list_watched(const struct sandbox_table *table, struct strings *ids)
{
	FOREACH_ALLOCATION(allocation, table) {
		const struct machine *machine = &allocation->machine;
		if (!machine->instance)
			continue;
		if (hides_bad_memory(machine_vm(machine)) || hides_bad_disk(machine_vm(machine)))
			strings_add(ids, "%s", machine->id);
	}
}

static void examine(const struct sandbox_table *table, const char *id)
{
	struct instance *running = sandbox_table_find_instance(table, id);
	if (!running)
		return;
	owned(instance) instance = instance_hold(running);
	struct machine_files files = files_of(id);
	struct vm *vm = &instance->vmm->vm;
	if (hides_bad_disk(vm) && files_have_bad_block(&files, VM_DISK))
		vm->unreadable_drive = VM_DISK;
	else if (!hides_bad_memory(vm) || !files_have_bad_block(&files, VM_MEMORY))
		return;
	vm->is_broken = true;
	host_report_change(table->host, id);
}

/* btrfs counts its failed reads, but does not say of which files, so all of them are read. */
static void watch(void *table)
{
	uint64_t known_errors = 0;
	while (fiber_sleep(LOOKED_AT_EVERY)) {
		scoped(strings) ids = { 0 };
		list_watched(table, &ids);
		if (!ids.count)
			continue;
		uint64_t errors = read_errors_count();
		if (errors == known_errors)
			continue;
		known_errors = errors;
		for (size_t i = 0; i < ids.count; i++)
			examine(table, ids.items[i]);
	}
}

int damage_watch_start(struct sandbox_table *table, struct error *err)
{
	return fiber_spawn(watch, table, err);
}

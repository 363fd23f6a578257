#include "node/local/states.h"

#include "base/log.h"

static enum node_state state_of_folder(const struct sandbox_table *table,
				       const struct machine *machine, struct error *cause)
{
	if (file_is_absent(AT_FDCWD, machine->files.folder)) {
		error_set(cause, ERR_PRECONDITION, "its folder %s is missing",
			  machine->files.folder);
		return NODE_ABSENT;
	}
	if (files_check(&machine->files, cause) < 0)
		return NODE_DAMAGED;
	const char *why = sandbox_table_why_given_up(table, machine->id);
	if (why) {
		error_set(cause, ERR_PRECONDITION, "%s", why);
		return NODE_GIVEN_UP;
	}
	return NODE_STOPPED;
}

enum node_state local_state_of(const struct sandbox_table *table, const struct machine *machine,
			       struct error *cause)
{
	if (files_have(&machine->files, VM_STATE))
		return NODE_SUSPENDED;
	if (!machine->instance)
		return state_of_folder(table, machine, cause);
	if (instance_has_crashed(machine->instance))
		return NODE_CRASHED;
	if (machine_is_running(machine))
		return NODE_RUNNING;
	return NODE_PAUSED;
}

static bool has_stalled(struct vmm_process *running, bool disk_is_low)
{
	owned(vmm_process) vmm = vmm_process_hold(running);
	struct vm *vm = &vmm->vm;
	if (!vm->driver->may_have_stalled(vm, disk_is_low))
		return false;
	enum vm_status status;
	struct error err;
	if (vm->driver->status(vm, &status, &err) < 0) {
		log_warning("%s: %s", vmm->id, err.text);
		return false;
	}
	return status == VM_STALLED;
}

static bool lacks_room(const struct sandbox_table *table, const char *id)
{
	const struct allocation *allocation = sandbox_table_find(table, id);
	if (!allocation)
		return false;
	const struct machine *machine = &allocation->machine;
	if (!machine_is_running(machine) || instance_has_crashed(machine->instance))
		return false;
	if (allocation->disk_is_growing)
		return true;
	return has_stalled(machine->instance->vmm, capacity_disk_is_low(&table->host->capacity));
}

void local_inspect(const struct sandbox_table *table, const char *id, struct node_report *report)
{
	/* These two may wait, so they come before the machine is looked up. */
	bool is_short_of_room = lacks_room(table, id);
	struct error cause = { 0 };
	struct instance *instance = sandbox_table_find_instance(table, id);
	if (instance)
		instance_find_damage(instance, &cause);

	struct machine unallocated;
	const struct machine *machine = sandbox_table_machine(table, id, &unallocated);
	*report = (struct node_report){ .state = local_state_of(table, machine, &cause) };
	report->lacks_room = is_short_of_room && report->state == NODE_RUNNING;
	text_copy(report->cause, cause.text);
	if (!machine->instance)
		return;
	const struct platform *platform = &machine->files.manifest.platform;
	text_copy(report->vmm, platform->driver->name);
	text_copy(report->accelerator, platform_accelerator(platform));
	report->cpu = platform->cpu;
	report->size = machine->files.manifest.size;
	report->most_memory_mib = manifest_memory_span_mib(&machine->files.manifest);
}

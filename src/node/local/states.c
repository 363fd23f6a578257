/* Finds out what state a sandbox's machine is in. Nothing here changes or removes anything. */
#include "base/log.h"
#include "node/local/local_private.h"

enum node_state local_state_of(const struct local_node *local, const struct machine *machine,
			       struct error *cause)
{
	if (files_have(&machine->files, VM_STATE))
		return NODE_SUSPENDED;
	if (machine->instance && !vm_alive(&machine->instance->vm))
		return NODE_CRASHED;
	if (machine->instance)
		return machine->accepting ? NODE_RUNNING : NODE_PAUSED;
	if (file_is_absent(AT_FDCWD, machine->files.folder)) {
		error_set(cause, ERR_PRECONDITION, "its folder %s is missing",
			  machine->files.folder);
		return NODE_ABSENT;
	}
	if (files_check(&machine->files, cause) < 0)
		return NODE_DAMAGED;
	const char *why = json_get_text(local->given_up, machine->id);
	if (!why)
		return NODE_STOPPED;
	error_set(cause, ERR_PRECONDITION, "%s", why);
	return NODE_GIVEN_UP;
}

static bool has_stalled(const struct local_node *local, struct instance *running)
{
	owned(instance) instance = instance_hold(running);
	struct vm *vm = &instance->vm;
	if (!vm->driver->may_have_stalled ||
	    !vm->driver->may_have_stalled(vm, local_disk_is_low(local)))
		return false;
	enum vm_status status;
	struct error err;
	if (vm->driver->status(vm, &status, &err) == 0)
		return status == VM_STALLED;
	log_warning("%s: %s", instance->id, err.text);
	return false;
}

static bool lacks_room(struct local_node *local, const char *id)
{
	const struct resident *resident = resident_find(local, id);
	if (!resident || !resident->machine.accepting || !vm_alive(&resident->machine.instance->vm))
		return false;
	return resident->is_growing || has_stalled(local, resident->machine.instance);
}

int local_inspect(struct node *node, const char *id, struct node_report *report, struct error *err)
{
	struct local_node *local = local_of(node);
	bool is_short = lacks_room(local, id);
	struct resident *resident = resident_find(local, id);
	struct machine machine = resident ? resident->machine : machine_of(&local->host, id);
	struct error cause = { 0 };
	*report = (struct node_report){ .state = local_state_of(local, &machine, &cause) };
	report->lacks_room = is_short && report->state == NODE_RUNNING;
	text_print(report->cause, "%s", cause.text);
	const struct platform *platform = &machine.files.manifest.platform;
	if (machine.instance) {
		text_copy(report->vmm, platform->driver->name);
		text_copy(report->accelerator, platform_accelerator(platform));
		report->cpu = platform->cpu;
	}
	return 0;
}

/* Saves a machine's memory: for good in a suspend, or in passing for a snapshot. The VMM writes
 * only what has changed, into a copy of its memory that is made while the guest still runs. */
#include <fcntl.h>
#include <sys/mman.h>

#include "base/log.h"
#include "node/machine/machine.h"

#define CALLS_AWAITED SECONDS(2)
#define GROWTH_IGNORED_MIB 16

static int unmap(void *arg, struct error *err)
{
	const struct vm_memory *memory = arg;
	return munmap(memory->mapped, memory->mapped_size);
}

static void vm_memory_clear(struct vm_memory *memory)
{
	if (memory->mapped)
		fiber_offload(unmap, memory, &(struct error){ 0 });
	fd_close(&memory->next);
	fd_close(&memory->maps);
	fd_close(&memory->pagemap);
	fd_close(&memory->mem);
}

static int prepare(struct machine *machine, struct vm_memory *memory, struct error *err)
{
	memory->tried_before = !files_lack(&machine->files, SAVE_TRIED);
	if (fiber_offload(files_prepare_save, &machine->files, err) < 0)
		return -1;
	memory->next = open(files_path(&machine->files, VM_NEXT_MEMORY).text, O_RDWR | O_CLOEXEC);
	if (memory->next < 0)
		return error_sys(err, "open " VM_NEXT_MEMORY);
	if (cells_open_memory(machine->host->cells, machine->id, memory, err) < 0)
		return -1;
	struct vm *vm = &machine->instance->vm;
	if (vm->driver->prepare_save)
		return vm->driver->prepare_save(vm, memory, err);
	return 0;
}

static int save(struct machine *machine, const struct vm_memory *memory, struct error *err)
{
	struct vm *vm = &machine->instance->vm;
	if (vm->driver->save(vm, memory, err) < 0)
		return -1;
	return files_finish_save(&machine->files, err);
}

static int give_up(struct machine *machine, bool with_memory, bool was_running, struct error *err)
{
	struct error also;
	if (with_memory && fiber_offload(files_abandon_save, &machine->files, &also) < 0)
		log_error("%s: %s", machine->id, also.text);
	if (was_running && !machine->accepting && machine_run_on(machine, &also) < 0)
		log_error("%s: resume after a failed save: %s", machine->id, also.text);
	return error_wrap(err, "save the machine");
}

int machine_suspend(struct machine *machine, struct error *err)
{
	bool was_running = machine->accepting;
	scoped(disk_claim) room = { 0 };
	scoped(vm_memory) memory = { -1, -1, -1, -1 };
	if (disk_claim_begin(&room, machine->host->capacity->disk_reserve_mib,
			     machine->files.manifest.size.memory_mib, err) < 0)
		return error_wrap(err, "no room to save the memory");
	if (prepare(machine, &memory, err) < 0 || machine_pause(machine, err) < 0 ||
	    save(machine, &memory, err) < 0 ||
	    fiber_offload(files_commit_save, &machine->files, err) < 0)
		return give_up(machine, true, was_running, err);
	if (machine_halt(machine, err) < 0)
		return -1;
	return fiber_offload(files_settle_save, &machine->files, err);
}

/* A resume cuts the agent's stream, so calls are kept off it until then, and none is lost. */
static void hold_calls(struct instance *instance)
{
	int64_t deadline = deadline_in(CALLS_AWAITED);
	instance->holding_calls = true;
	while (instance->calls && waitq_wait(&instance->changed, deadline))
		continue;
}

uint64_t machine_capture_mib(const struct machine *machine, bool with_memory)
{
	uint64_t memory_mib =
		with_memory && machine->instance ? machine->files.manifest.size.memory_mib : 0;
	/* Without reflinks the memory is there twice: as the VMM saves it, and in the snapshot. */
	uint64_t copies = machine->host->clones_are_reflinks ? 1 : 2;
	return copies * memory_mib + host_clone_mib(machine->host, &machine->files);
}

static int claim_room(struct machine *machine, struct capture *capture, struct error *err)
{
	return disk_claim_begin(&capture->room, machine->host->capacity->disk_reserve_mib,
				machine_capture_mib(machine, capture->with_memory), err);
}

static int flush_for_capture(struct machine *machine, struct capture *capture, struct error *err)
{
	/* A guest must not be able to keep itself from being saved. */
	if (machine_flush_disk(machine, err) < 0)
		log_warning("%s: %s", machine->id, err->text);
	/* What the guest had only cached makes the disk, and so its copy, larger. */
	uint64_t needed_mib = machine_capture_mib(machine, capture->with_memory);
	if (needed_mib <= capture->room.mib + GROWTH_IGNORED_MIB)
		return 0;
	return claim_room(machine, capture, err);
}

static int capture_in_pause(struct machine *machine, struct capture *capture,
			    const struct vm_memory *memory, struct error *err)
{
	struct vm *vm = &machine->instance->vm;
	bool was_running = machine->accepting;
	hold_calls(machine->instance);

	int64_t paused_at = now_ms();
	if (was_running && vm->driver->pause(vm, err) < 0)
		return -1;
	machine->accepting = false;
	if ((capture->with_memory && save(machine, memory, err) < 0) ||
	    fiber_offload(files_clone_disk, &capture->draft, err) < 0)
		return -1;
	if (was_running && machine_run_on(machine, err) < 0)
		return -1;
	capture->paused_ms = was_running ? now_ms() - paused_at : 0;
	return 0;
}

static int capture_live(struct machine *machine, struct capture *capture, struct error *err)
{
	bool was_running = machine->accepting;
	scoped(vm_memory) memory = { -1, -1, -1, -1 };
	if ((capture->with_memory && prepare(machine, &memory, err) < 0) ||
	    flush_for_capture(machine, capture, err) < 0 ||
	    capture_in_pause(machine, capture, &memory, err) < 0)
		return give_up(machine, capture->with_memory, was_running, err);
	return 0;
}

int machine_capture(struct machine *machine, struct capture *capture, struct error *err)
{
	bool is_suspended = files_have(&machine->files, VM_STATE);
	if (is_suspended && (machine_halt(machine, err) < 0 ||
			     fiber_offload(files_settle_save, &machine->files, err) < 0 ||
			     fiber_offload(files_verify, &machine->files, err) < 0))
		return error_wrap(err, "the snapshot of %s", machine->id);
	if (claim_room(machine, capture, err) < 0)
		return -1;
	if (!machine->instance)
		return fiber_offload(capture->with_memory ? files_clone : files_clone_disk,
				     &capture->draft, err);

	int result = capture_live(machine, capture, err);
	machine->instance->holding_calls = false;
	waitq_wake(&machine->instance->changed);
	if (result < 0 || !capture->with_memory)
		return result;
	return fiber_offload(files_clone_saved, &capture->draft, err);
}

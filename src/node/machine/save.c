#include "node/machine/save.h"

#include "base/log.h"
#include "node/storage/defragment.h"

#define GROWTH_IGNORED_MIB 16
#define CLAIM_MIN_MIB 64
/* Of a claim, this much is not for the guest's pages, but for the state, sums and metadata. */
#define OVERHEAD_MIB (DEFRAGMENT_MIB + 10)
#define VM_MEMORY_CLOSED { .maps = -1, .pagemap = -1, .mem = -1, .original = -1, .next = -1 }

static void vm_memory_clear(struct vm_memory *memory)
{
	fd_close(&memory->original);
	fd_close(&memory->next);
	fd_close(&memory->maps);
	fd_close(&memory->pagemap);
	fd_close(&memory->mem);
}

/* Does all that can be done while the guest runs. */
static int prepare_save(struct machine *machine, struct vm_memory *memory, struct error *err)
{
	memory->tried_before = !files_lack(&machine->files, SAVE_TRIED);
	memory->is_first = !files_hold_last_save(&machine->files);
	if (files_offload(files_prepare_save, &machine->files, err) < 0)
		return -1;
	memory->next = open(files_path(&machine->files, VM_NEXT_MEMORY).text, O_RDWR | O_CLOEXEC);
	if (memory->next < 0)
		return error_sys(err, "open " VM_NEXT_MEMORY);
	file_defragment(memory->next);
	/* A guest whose memory file has been removed still has it mapped, and can be saved. */
	memory->original = open(files_path(&machine->files, VM_MEMORY).text, O_RDONLY | O_CLOEXEC);
	if (cells_open_memory(machine->host->cells, machine->id, memory, err) < 0)
		return -1;
	struct vm *vm = machine_vm(machine);
	return vm->driver->prepare_save(vm, memory, err);
}

/* A byte that moved between the saving of the devices and that of the memory would leave the two
 * disagreeing about the stream's queues, and the snapshot would not load. */
static int save_in_silence(struct instance *instance, const struct vm_memory *memory,
			   struct error *err)
{
	struct vm *vm = &instance->vmm->vm;
	if (!vm->driver->await_hangup)
		return vm->driver->save(vm, memory, err);
	bool is_connected = guest_link_silence(instance->guest);
	int result = is_connected ? 0 : vm->driver->await_hangup(vm, err);
	if (result == 0)
		result = vm->driver->save(vm, memory, err);
	guest_link_end_silence(instance->guest);
	return result;
}

static int save_paused(struct machine *machine, const struct vm_memory *memory, struct error *err)
{
	if (save_in_silence(machine->instance, memory, err) < 0)
		return -1;
	return files_finish_save(&machine->files, err);
}

static void abandon_save(struct machine *machine)
{
	struct error err;
	if (files_offload(files_abandon_save, &machine->files, &err) < 0)
		log_error("%s: %s", machine->id, err.text);
}

static void resume_after_failure(struct machine *machine)
{
	struct error err;
	if (!machine_is_running(machine) && machine_run_on(machine, &err) < 0)
		log_error("%s: resume after a failed save: %s", machine->id, err.text);
}

static int save_and_commit(struct machine *machine, struct vm_memory *memory, struct error *err)
{
	if (prepare_save(machine, memory, err) < 0)
		return -1;
	if (machine_pause(machine, err) < 0)
		return -1;
	if (save_paused(machine, memory, err) < 0)
		return -1;
	return files_commit_save(&machine->files, err);
}

static int finish_suspend(struct machine *machine, struct error *err)
{
	if (machine_halt(machine, err) < 0)
		return -1;
	return files_offload(files_settle_save, &machine->files, err);
}

int machine_suspend(struct machine *machine, struct error *err)
{
	bool was_running = machine_is_running(machine);
	scoped(disk_claim) room = { 0 };
	if (disk_claim_begin(&room, machine->host->capacity.disk_reserve_mib,
			     machine->files.manifest.size.memory_mib, err) < 0)
		return error_wrap(err, "no room to save the memory");

	scoped(vm_memory) memory = VM_MEMORY_CLOSED;
	if (save_and_commit(machine, &memory, err) < 0) {
		abandon_save(machine);
		if (was_running)
			resume_after_failure(machine);
		return error_wrap(err, "save the machine");
	}
	return finish_suspend(machine, err);
}

void capture_clear(struct capture *capture)
{
	disk_claim_clear(&capture->room);
}

/* Few snapshots write all of the memory. Where there is little room, a driver that can stop at a
 * limit therefore tries with half of what is left. */
static uint64_t changes_mib(const struct machine *machine)
{
	uint64_t memory_mib = machine->files.manifest.size.memory_mib;
	if (!machine_vm(machine)->driver->can_limit_save)
		return memory_mib;
	uint64_t free_mib = disk_free_mib();
	uint64_t spare_mib = free_mib - lesser(free_mib, machine->host->capacity.disk_reserve_mib);
	if (spare_mib >= memory_mib)
		return memory_mib;
	return lesser(memory_mib, greater(spare_mib / 2, CLAIM_MIN_MIB));
}

uint64_t machine_capture_mib(const struct machine *machine, bool with_memory)
{
	uint64_t disk_mib = host_clone_mib(machine->host, &machine->files);
	if (!with_memory || !machine->instance)
		return disk_mib;
	if (!disk_mib)
		return changes_mib(machine);
	/* Without reflinks the memory is there twice: as the VMM saves it, and in the snapshot. */
	return disk_mib + 2 * machine->files.manifest.size.memory_mib;
}

static int claim_room(struct machine *machine, struct capture *capture, struct error *err)
{
	uint64_t mib = machine_capture_mib(machine, capture->with_memory);
	return disk_claim_begin(&capture->room, machine->host->capacity.disk_reserve_mib, mib, err);
}

static int flush_for_capture(struct machine *machine, struct capture *capture, struct error *err)
{
	machine_try_flush_disk(machine);
	if (!host_clone_mib(machine->host, &machine->files))
		return 0;
	/* What the guest had only cached makes the disk, and so its copy, larger. */
	uint64_t needed_mib = machine_capture_mib(machine, capture->with_memory);
	if (needed_mib <= capture->room.mib + GROWTH_IGNORED_MIB)
		return 0;
	return claim_room(machine, capture, err);
}

/* The recording is copied only after the guest has resumed, and cut back to these sizes. */
static int note_saved(struct machine *machine, struct capture *capture, struct error *err)
{
	const struct snapshot_order *order = capture->order;
	if (order->mark && machine->instance)
		gateway_link_count_flows(&machine->instance->gateway, &(struct flow_counters){ 0 });
	if (order->mark &&
	    machine_record_input(machine, order->mark, UINT64_MAX, &capture->recording, err) < 0)
		return -1;
	if (order->on_saved)
		order->on_saved(order->context);
	return 0;
}

static int copy_paused(struct machine *machine, struct capture *capture,
		       const struct vm_memory *memory, struct error *err)
{
	if (capture->with_memory && save_paused(machine, memory, err) < 0)
		return -1;
	if (files_offload(files_clone_disk, &capture->draft, err) < 0)
		return -1;
	return note_saved(machine, capture, err);
}

static int pause_and_copy(struct machine *machine, struct capture *capture,
			  struct vm_memory *memory, struct error *err)
{
	if (capture->with_memory && prepare_save(machine, memory, err) < 0)
		return -1;
	if (flush_for_capture(machine, capture, err) < 0)
		return -1;
	guest_link_hold_calls(machine->instance->guest);
	if (!machine_is_running(machine))
		return copy_paused(machine, capture, memory, err);

	int64_t paused_at = now_ms();
	if (machine_freeze(machine, err) < 0)
		return -1;
	if (copy_paused(machine, capture, memory, err) < 0)
		return -1;
	if (machine_run_on(machine, err) < 0)
		return -1;
	capture->paused_ms = now_ms() - paused_at;
	return 0;
}

/* Copies the disk, and has the VMM save the memory into the machine's own folder. */
static int save_live(struct machine *machine, struct capture *capture, struct error *err)
{
	bool was_running = machine_is_running(machine);
	scoped(vm_memory) memory = VM_MEMORY_CLOSED;
	if (capture->with_memory && capture->room.mib < machine->files.manifest.size.memory_mib)
		memory.bytes_max = MIB(capture->room.mib - OVERHEAD_MIB);
	if (pause_and_copy(machine, capture, &memory, err) == 0)
		return 0;
	if (capture->with_memory)
		abandon_save(machine);
	if (was_running)
		resume_after_failure(machine);
	return error_wrap(err, "save the machine");
}

static int capture_live(struct machine *machine, struct capture *capture, struct error *err)
{
	int saved = save_live(machine, capture, err);
	guest_link_release_calls(machine->instance->guest);
	if (saved < 0)
		return -1;
	if (!capture->with_memory)
		return 0;
	if (files_offload(files_clone_saved, &capture->draft, err) == 0)
		return 0;
	abandon_save(machine);
	return -1;
}

static int verify_suspended(struct machine *machine, struct error *err)
{
	if (finish_suspend(machine, err) < 0)
		return -1;
	return files_verify(&machine->files, err);
}

static int capture_at_rest(struct machine *machine, struct capture *capture, struct error *err)
{
	files_step *clone = capture->with_memory ? files_clone : files_clone_disk;
	if (files_offload(clone, &capture->draft, err) < 0)
		return -1;
	return note_saved(machine, capture, err);
}

static int clone_recording(void *arg, struct error *err)
{
	const struct capture *capture = arg;
	return recording_clone(&capture->draft, &capture->recording, err);
}

int machine_capture(struct machine *machine, struct capture *capture, struct error *err)
{
	bool is_suspended = files_have(&machine->files, VM_STATE);
	if (is_suspended && verify_suspended(machine, err) < 0)
		return error_wrap(err, "the snapshot of %s", machine->id);
	if (claim_room(machine, capture, err) < 0)
		return -1;
	int captured = machine->instance ? capture_live(machine, capture, err)
					 : capture_at_rest(machine, capture, err);
	if (captured < 0)
		return -1;
	return capture->order->mark ? fiber_offload(clone_recording, capture, err) : 0;
}

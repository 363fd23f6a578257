#include "node/machine/machine.h"

#include <errno.h>
#include <fcntl.h>

#include "base/log.h"
#include "node/machine/capacity.h"
#include "wire/fields.h"

#define BOOT_TIMEOUT MINUTES(3)
#define AGENT_TIMEOUT SECONDS(30)
#define SPARE_TIMEOUT SECONDS(5)

struct machine machine_of(struct host *host, const char *id)
{
	struct machine machine = { .host = host, .files = files_of(id) };
	text_copy(machine.id, id);
	return machine;
}

int machine_halt(struct machine *machine, struct error *err)
{
	machine->accepting = machine->is_held = machine->is_unrefreshed = false;
	if (!machine->instance)
		return cells_destroy(machine->host->cells, machine->id, err);
	if (instance_end(machine->instance, err) < 0)
		return -1;
	instance_release(take(machine->instance));
	return 0;
}

int machine_destroy(struct machine *machine, struct error *err)
{
	if (machine_halt(machine, err) < 0)
		return -1;
	return fiber_offload(files_remove, &machine->files, err);
}

static int abandon_start(struct machine *machine, struct error *err)
{
	if (machine->instance)
		instance_explain(machine->instance, err);
	struct error also;
	if (machine_halt(machine, &also) < 0)
		log_error("%s: %s", machine->id, also.text);
	return -1;
}

static int launch(struct machine *machine, bool restoring, struct error *err)
{
	machine->instance =
		instance_launch(machine->host, machine->id, &machine->files, restoring, err);
	if (!machine->instance)
		return -1;
	if (machine->yields)
		return cells_set_yielding(machine->host->cells, machine->id, true, err);
	return 0;
}

static void put_identity(const char *machine_id, struct buffer *fields)
{
	/* The end of an id is its random part. */
	size_t length = strlen(machine_id);
	field_put_text(fields, AF_HOST_NAME,
		       path_of("sbx-%s", machine_id + length - lesser(length, 12)).text);
	struct digest digest = digest_of(bytes_of_text(machine_id));
	digest.hex[32] = 0;
	field_put_text(fields, AF_MACHINE_ID, digest.hex);
}

/* What has changed for a guest since it last ran. */
enum { NEW_IDENTITY = 1, NEW_GATEWAY = 2 };

static int refresh_guest(struct machine *machine, unsigned news, int64_t timeout, struct error *err)
{
	/* The time is read once the agent is there, which after a boot is much later. */
	int64_t deadline = deadline_in(timeout);
	if (instance_reach_agent(machine->instance, deadline, err) < 0)
		return -1;
	uint8_t entropy[64];
	random_fill(entropy, sizeof(entropy));
	scoped(agent_call) call = { .type = AGENT_REFRESH };
	field_put(&call.request, AF_ENTROPY, bytes_of(entropy, sizeof(entropy)));
	field_put_u64(&call.request, AF_TIME_NS, (uint64_t)wall_ns());
	field_put_text(&call.request, AF_ROOT_CERTIFICATE, machine->host->owner->root_certificate);
	field_put_u64(&call.request, AF_NEW_GATEWAY, (news & NEW_GATEWAY) != 0);
	if (news & NEW_IDENTITY)
		put_identity(machine->id, &call.request);
	if (instance_ask(machine->instance, &call, deadline, err) < 0)
		return error_wrap(err, "give the guest its time and entropy");
	machine->accepting = true;
	return 0;
}

int machine_boot(struct machine *machine, struct error *err)
{
	HOLD_SEMAPHORE(&machine->host->booting);
	if (fiber_offload(files_prepare_boot, &machine->files, err) < 0 ||
	    launch(machine, false, err) < 0 || gateway_await(machine->instance, err) < 0 ||
	    machine->instance->vm.driver->boot(&machine->instance->vm, err) < 0 ||
	    refresh_guest(machine, NEW_IDENTITY, BOOT_TIMEOUT, err) < 0) {
		error_wrap(err, "boot");
		return abandon_start(machine, err);
	}
	return 0;
}

uint64_t host_clone_mib(const struct host *host, const struct machine_files *source)
{
	return host->clones_are_reflinks ? 0 : (files_bytes(source, VM_DISK) + MIB(1) - 1) >> 20;
}

int host_clone(struct host *host, int (*step)(void *files, struct error *),
	       struct machine_files *files, struct disk_claim *room, struct error *err)
{
	struct machine_files source = { 0 };
	text_copy(source.folder, files->source_folder);
	int result = disk_claim_begin(room, host->capacity->disk_reserve_mib,
				      host_clone_mib(host, &source), err);
	if (result == 0)
		result = fiber_offload(step, files, err);
	disk_claim_clear(room);
	return result;
}

/* A create that is cut short starts over, so its files need only be safe by the time it ends:
 * they are synced while the VMM is busy starting. */
static int make_durable(void *files, struct error *err)
{
	if (files_spend_snapshot(files, err) < 0)
		return -1;
	return files_sync(files, err);
}

int machine_load(struct machine *machine, const char *source_folder, struct error *err)
{
	machine->files.source_folder = source_folder;
	if (host_clone(machine->host, files_clone, &machine->files, &machine->room, err) < 0 ||
	    launch(machine, true, err) < 0)
		return abandon_start(machine, err);
	struct vm *vm = &machine->instance->vm;
	if (fiber_offload(make_durable, &machine->files, err) < 0 ||
	    vm->driver->load(vm, err) < 0 || gateway_await(machine->instance, err) < 0)
		return abandon_start(machine, err);
	return 0;
}

static int set_going(struct machine *machine, unsigned news, struct error *err)
{
	struct vm *vm = &machine->instance->vm;
	if (vm->driver->resume(vm, err) < 0 ||
	    refresh_guest(machine, NEW_IDENTITY | news, AGENT_TIMEOUT, err) < 0)
		return abandon_start(machine, err);
	return 0;
}

int machine_clone(struct machine *machine, const char *source_folder, bool is_template,
		  struct error *err)
{
	struct semaphore nobody_waits = { 0 };
	HOLD_SEMAPHORE(machine->yields ? &nobody_waits : &machine->host->restoring);
	if (machine_load(machine, source_folder, err) < 0)
		return -1;
	return set_going(machine, is_template ? 0 : NEW_GATEWAY, err);
}

int machine_refresh(struct machine *machine, struct error *err)
{
	return refresh_guest(machine, 0, SPARE_TIMEOUT, err);
}

int machine_stop_yielding(struct machine *machine, struct error *err)
{
	machine->yields = false;
	return cells_set_yielding(machine->host->cells, machine->id, false, err);
}

/* A warmed guest runs nothing yet, so it need not wait for its gateway. */
int machine_hand_over(struct machine *machine, bool is_from_template, struct error *err)
{
	bool is_running = machine->accepting;
	gateway_announce(machine->instance);
	if ((is_running && machine_refresh(machine, err) < 0) ||
	    gateway_await(machine->instance, err) < 0)
		return -1;
	if (is_running)
		return 0;
	return set_going(machine, is_from_template ? 0 : NEW_GATEWAY, err);
}

int machine_flush_disk(struct machine *machine, struct error *err)
{
	scoped(agent_call) call = { .type = AGENT_SYNC };
	if (machine->accepting &&
	    instance_ask(machine->instance, &call, deadline_in(AGENT_TIMEOUT), err) < 0)
		return error_wrap(err, "flush the disk");
	return 0;
}

static int freeze(struct machine *machine, struct error *err)
{
	struct vm *vm = &machine->instance->vm;
	if (vm->driver->pause(vm, err) < 0)
		return -1;
	machine->accepting = false;
	return 0;
}

int machine_pause(struct machine *machine, struct error *err)
{
	/* A guest must not be able to keep itself from being paused. */
	if (machine_flush_disk(machine, err) < 0)
		log_warning("%s: %s", machine->id, err->text);
	return freeze(machine, err);
}

int machine_hold(struct machine *machine, struct error *err)
{
	if (machine->accepting && freeze(machine, err) < 0)
		return -1;
	machine->is_held = true;
	return 0;
}

static int thaw(struct machine *machine, struct error *err)
{
	struct vm *vm = &machine->instance->vm;
	if (machine->is_held && disk_free_mib() < 4 * DISK_FULL_MIB)
		return error_set(err, ERR_CAPACITY, "the host's disk is full");
	agent_close(take(machine->instance->agent));
	return vm->driver->resume(vm, err);
}

int machine_run_on(struct machine *machine, struct error *err)
{
	if (thaw(machine, err) < 0)
		return -1;
	if (refresh_guest(machine, 0, AGENT_TIMEOUT, err) < 0)
		log_warning("%s: %s", machine->id, err->text);
	machine->accepting = true;
	machine->is_held = false;
	return 0;
}

int machine_check_cpu(const struct manifest *manifest, struct error *err)
{
	struct cpu_identity here = cpu_identity();
	if (cpu_identity_fits(manifest->platform.cpu.text, here.text))
		return 0;
	return error_set(err, ERR_PRECONDITION,
			 "its memory was saved on CPU %s and cannot run on this one, %s",
			 manifest->platform.cpu.text, here.text);
}

/* The files are checked while the VMM starts, and before it is told to load them. */
static int load_own_snapshot(struct machine *machine, struct error *err)
{
	HOLD_SEMAPHORE(&machine->host->restoring);
	struct error unusable;
	bool usable = machine_check_cpu(&machine->files.manifest, &unusable) == 0;
	bool launched = usable && machine_halt(machine, err) == 0 &&
			fiber_offload(files_settle_save, &machine->files, err) == 0 &&
			launch(machine, true, err) == 0;
	if (!usable || fiber_offload(files_verify, &machine->files, &unusable) < 0) {
		abandon_start(machine, &(struct error){ 0 });
		return error_set(err, unusable.kind,
				 "the snapshot of %s: %s; to boot from its disk and lose the "
				 "memory, stop it and then start it",
				 machine->id, unusable.text);
	}
	if (!launched || machine->instance->vm.driver->load(&machine->instance->vm, err) < 0 ||
	    gateway_await(machine->instance, err) < 0 ||
	    fiber_offload(files_spend_snapshot, &machine->files, err) < 0)
		return abandon_start(machine, err);
	return 0;
}

static void pause_unrefreshed(struct machine *machine)
{
	struct error err;
	machine->accepting = false;
	if (freeze(machine, &err) < 0)
		log_error("%s: %s", machine->id, err.text);
}

int machine_wake(struct machine *machine, struct error *err)
{
	if (files_have(&machine->files, VM_STATE)) {
		if (load_own_snapshot(machine, err) < 0)
			return -1;
		machine->is_unrefreshed = true;
	}
	unsigned news = machine->is_unrefreshed ? NEW_GATEWAY : 0;
	if (!files_lack(&machine->files, NEEDS_IDENTITY))
		news = NEW_GATEWAY | NEW_IDENTITY;
	if (thaw(machine, err) < 0)
		return -1;
	if (refresh_guest(machine, news, AGENT_TIMEOUT, err) < 0) {
		pause_unrefreshed(machine);
		return -1;
	}
	machine->is_held = machine->is_unrefreshed = false;
	if (!(news & NEW_IDENTITY))
		return 0;
	return tree_remove(AT_FDCWD, files_path(&machine->files, NEEDS_IDENTITY).text, err);
}

int machine_adopt(struct machine *machine, struct error *err)
{
	/* With a snapshot there, the VMM had either just saved it or not yet run from it. */
	if (files_have(&machine->files, VM_STATE))
		return machine_halt(machine, err);
	if (manifest_load(machine->files.folder, &machine->files.manifest, err) < 0)
		return -1;
	machine->instance =
		instance_adopt(machine->host, machine->id, &machine->files.manifest, err);
	if (!machine->instance) {
		if (err->errnum != ESRCH && err->errnum != ENOENT)
			return -1;
		return machine_halt(machine, err);
	}
	/* A VMM that is slow to answer still holds a user's work, and is taken to be running. */
	enum vm_status status = VM_RUNNING;
	if (machine->instance->vm.driver->status(&machine->instance->vm, &status, err) < 0)
		log_warning("%s: %s", machine->id, err->text);
	if (status == VM_UNSTARTED)
		return machine_halt(machine, err);
	machine->accepting = status != VM_PAUSED;
	if (machine->accepting && !files_lack(&machine->files, NEEDS_IDENTITY))
		pause_unrefreshed(machine);
	if (machine->accepting)
		instance_greet_agent_soon(machine->instance);
	return 0;
}

#include "node/machine/machine.h"

#include <errno.h>

#include "base/log.h"
#include "node/guest/processes.h"
#include "node/machine/volumes.h"
#include "wire/fields.h"

#define BOOT_TIMEOUT MINUTES(3)
#define AGENT_TIMEOUT SECONDS(30)
#define SPARE_TIMEOUT SECONDS(5)
#define EXIT_AWAITED 200
#define HOST_NAME_ID_LENGTH 12
#define MACHINE_ID_LENGTH 32 /* of /etc/machine-id */

/* What has changed for a guest since it last ran. */
enum guest_changes { SAME_GUEST = 0, NEW_IDENTITY = 1, NEW_GATEWAY = 2, NEW_ENVIRONMENT = 4 };

struct machine machine_of(struct host *host, const char *id)
{
	struct machine machine = { .host = host, .files = files_of(id) };
	text_copy(machine.id, id);
	return machine;
}

bool machine_is_running(const struct machine *machine)
{
	return machine->instance && machine->instance->guest->is_accepting;
}

static void set_running(struct machine *machine, bool is_running)
{
	machine->instance->guest->is_accepting = is_running;
}

struct vm *machine_vm(const struct machine *machine)
{
	return &machine->instance->vmm->vm;
}

uint64_t machine_cost_mib(const struct machine *machine)
{
	const struct manifest *manifest = &machine->files.manifest;
	return capacity_cost_mib(manifest->platform.driver, &manifest->size);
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

static int end_vmm(struct machine *machine, struct error *err)
{
	machine->is_held = false;
	machine->is_unrefreshed = false;
	if (!machine->instance)
		return cells_destroy(machine->host->cells, machine->id, err);
	if (instance_end(machine->instance, err) < 0)
		return -1;
	instance_release(take(machine->instance));
	return 0;
}

int machine_halt_for_good(struct machine *machine, struct error *err)
{
	if (end_vmm(machine, err) < 0)
		return -1;
	return volume_servers_end(&machine->host->volume_servers, machine->id, NULL, err);
}

int machine_halt(struct machine *machine, struct error *err)
{
	if (!files_have(&machine->files, VM_STATE))
		return machine_halt_for_good(machine, err);
	if (end_vmm(machine, err) < 0)
		return -1;
	return volume_servers_end_unless_locked(&machine->host->volume_servers, machine->id, err);
}

int machine_destroy(struct machine *machine, struct error *err)
{
	if (machine_halt_for_good(machine, err) < 0)
		return -1;
	return files_offload(files_remove, &machine->files, err);
}

void machine_discard(struct machine *machine)
{
	struct error err;
	if (machine_destroy(machine, &err) < 0)
		log_error("%s: %s", machine->id, err.text);
}

static void halt_or_log(struct machine *machine)
{
	struct error err;
	if (machine_halt(machine, &err) < 0)
		log_error("%s: %s", machine->id, err.text);
}

/* If a damaged file is the cause of a failure, says so in `err`. */
static bool blame_damage(struct instance *instance, struct error *err)
{
	struct vm *vm = &instance->vmm->vm;
	enum vm_status status;
	struct error ignored;
	/* Asking for the status is what shows that a VMM is broken. */
	if (vm_alive(vm) && vm->driver->may_have_stalled(vm, false))
		vm->driver->status(vm, &status, &ignored);
	/* A VMM's sockets close a moment before it counts as having exited. */
	vmm_process_await_exit(instance->vmm, deadline_in(EXIT_AWAITED));
	return instance_find_damage(instance, err);
}

/* Ends a machine whose start has failed with `err`, and adds the cause or its console's end. */
static int abandon_start(struct machine *machine, struct error *err)
{
	if (machine->instance && !blame_damage(machine->instance, err))
		vmm_process_explain(machine->instance->vmm, err);
	halt_or_log(machine);
	return -1;
}

static int launch(struct machine *machine, bool restoring, struct error *err)
{
	struct host *host = machine->host;
	machine->instance = instance_launch(host, machine->id, &machine->files, restoring, err);
	if (!machine->instance)
		return -1;
	if (machine->yields)
		return cells_set_yielding(host->cells, machine->id, true, err);
	return 0;
}

static int await_gateway(struct machine *machine, struct error *err)
{
	return gateway_link_await_policy(&machine->instance->gateway, err);
}

static void put_identity(const char *machine_id, struct buffer *fields)
{
	/* The end of an id is its random part. */
	size_t length = strlen(machine_id);
	const char *tail = machine_id + length - lesser(length, HOST_NAME_ID_LENGTH);
	field_put_text(fields, AF_HOST_NAME, path_of("sbx-%s", tail).text);

	struct digest digest = digest_of(bytes_of_text(machine_id));
	digest.hex[MACHINE_ID_LENGTH] = 0;
	field_put_text(fields, AF_MACHINE_ID, digest.hex);
}

/* A template or a spare is no sandbox, and has none. Any other failure only delays the variables,
 * because each command brings them too. */
static void put_environment(const struct machine *machine, struct buffer *fields)
{
	const struct node_owner *owner = machine->host->owner;
	scoped(strings) env = { 0 };
	struct error ignored;
	if (owner->environment(owner->environment_context, machine->id, &env, &ignored) < 0)
		return;
	field_put_texts(fields, AF_ENV, &env);
	field_put_u64(fields, AF_SHARED_ENV, env.count);
}

/* Gives the guest the time and fresh entropy, after which it counts as running. `changes` is a
 * set of guest_changes. */
static int refresh_guest(struct machine *machine, unsigned changes, int64_t timeout,
			 struct error *err)
{
	/* The time is read once the agent is there, which after a boot is much later. */
	struct guest_link *guest = machine->instance->guest;
	int64_t deadline = deadline_in(timeout);
	if (guest_link_connect(guest, deadline, err) < 0)
		return -1;

	uint8_t entropy[64];
	random_fill(entropy, sizeof(entropy));
	scoped(agent_call) call = { .type = AGENT_REFRESH };
	if (changes & (NEW_IDENTITY | NEW_ENVIRONMENT))
		put_environment(machine, &call.request);
	field_put(&call.request, AF_ENTROPY, bytes_of(entropy, sizeof(entropy)));
	field_put_u64(&call.request, AF_TIME_NS, (uint64_t)wall_ns());
	field_put_text(&call.request, AF_ROOT_CERTIFICATE, machine->host->owner->root_certificate);
	field_put_u64(&call.request, AF_NEW_GATEWAY, (changes & NEW_GATEWAY) != 0);
	if (changes & NEW_IDENTITY)
		put_identity(machine->id, &call.request);
	if (guest_link_ask(guest, &call, deadline, err) < 0)
		return error_wrap(err, "give the guest its time and entropy");
	if (field_get_u64(buffer_bytes(&call.reply), AF_HAS_VOLUMES))
		machine->instance->volumes.guest_may_have_others = true;
	set_running(machine, true);
	return 0;
}

static int mount_volumes(struct machine *machine, struct error *err)
{
	return instance_mount_volumes(machine->instance, machine->host, err);
}

/* A sandbox does not start without its volumes, or its programs would write to its own disk. The
 * console says nothing about that. */
static int mount_or_halt(struct machine *machine, struct error *err)
{
	if (mount_volumes(machine, err) == 0)
		return 0;
	halt_or_log(machine);
	return -1;
}

static int boot(struct machine *machine, struct error *err)
{
	HOLD_SEMAPHORE(&machine->host->booting);
	struct manifest *manifest = &machine->files.manifest;
	manifest->hotplug = (struct vm_hotplug){ manifest->platform.driver->hotplug_mib };
	if (files_offload(files_prepare_boot, &machine->files, err) < 0)
		return -1;
	if (launch(machine, false, err) < 0)
		return -1;
	if (await_gateway(machine, err) < 0)
		return -1;
	struct vm *vm = machine_vm(machine);
	if (vm->driver->boot(vm, err) < 0)
		return -1;
	return refresh_guest(machine, NEW_IDENTITY, BOOT_TIMEOUT, err);
}

int machine_boot(struct machine *machine, struct error *err)
{
	if (boot(machine, err) < 0) {
		error_wrap(err, "boot");
		return abandon_start(machine, err);
	}
	if (mount_or_halt(machine, err) < 0)
		return -1;
	/* A sandbox whose system is broken runs without it, so that its files can be reached. */
	struct error failure;
	if (!machine->defers_init && guest_start_init(machine->instance->guest, &failure) < 0)
		log_warning("%s: %s", machine->id, failure.text);
	return 0;
}

/* Has a launched VMM load the saved state. The guest stays paused. */
static int load_state(struct machine *machine, struct error *err)
{
	struct vm *vm = machine_vm(machine);
	if (vm->driver->load(vm, err) < 0)
		return -1;
	return await_gateway(machine, err);
}

static int make_durable(const struct machine_files *files, struct error *err)
{
	if (files_spend_snapshot(files, err) < 0)
		return -1;
	return files_sync(files, err);
}

static int copy_and_load(struct machine *machine, struct error *err)
{
	if (host_clone(machine->host, files_clone, &machine->files, &machine->room, err) < 0)
		return -1;
	if (manifest_load(machine->files.folder, &machine->files.manifest, err) < 0)
		return -1;
	if (launch(machine, true, err) < 0)
		return -1;
	/* A create that is cut short starts over, so its files need only be safe by the time it
	 * ends. They are synced while the VMM is busy starting. */
	if (files_offload(make_durable, &machine->files, err) < 0)
		return -1;
	return load_state(machine, err);
}

int machine_load(struct machine *machine, const char *source_folder, struct error *err)
{
	machine->files.source_folder = source_folder;
	if (copy_and_load(machine, err) < 0)
		return abandon_start(machine, err);
	return 0;
}

/* Lets a loaded clone run for the first time. */
static int start_clone(struct machine *machine, enum memory_origin origin, struct error *err)
{
	struct vm *vm = machine_vm(machine);
	if (vm->driver->resume(vm, err) < 0)
		return abandon_start(machine, err);
	unsigned changes = origin == FROM_TEMPLATE ? NEW_IDENTITY : NEW_IDENTITY | NEW_GATEWAY;
	if (refresh_guest(machine, changes, AGENT_TIMEOUT, err) < 0)
		return abandon_start(machine, err);
	return mount_or_halt(machine, err);
}

int machine_clone(struct machine *machine, const char *source_folder, enum memory_origin origin,
		  struct error *err)
{
	/* A machine that yields is slow on purpose, and must not keep another from starting. */
	struct semaphore unshared = { 0 };
	HOLD_SEMAPHORE(machine->yields ? &unshared : &machine->host->restoring);
	if (machine_load(machine, source_folder, err) < 0)
		return -1;
	return start_clone(machine, origin, err);
}

int machine_refresh(struct machine *machine, struct error *err)
{
	return refresh_guest(machine, SAME_GUEST, SPARE_TIMEOUT, err);
}

int machine_stop_yielding(struct machine *machine, struct error *err)
{
	machine->yields = false;
	return cells_set_yielding(machine->host->cells, machine->id, false, err);
}

int machine_hand_over(struct machine *machine, enum memory_origin origin, struct error *err)
{
	bool is_warm = machine_is_running(machine);
	gateway_link_announce_policy(&machine->instance->gateway);
	if (!is_warm) {
		if (await_gateway(machine, err) < 0)
			return -1;
		return start_clone(machine, origin, err);
	}
	/* A warm guest runs no commands yet, so it is refreshed while the gateway takes the policy.
	 */
	if (refresh_guest(machine, NEW_ENVIRONMENT, SPARE_TIMEOUT, err) < 0)
		return -1;
	if (mount_volumes(machine, err) < 0)
		return -1;
	return await_gateway(machine, err);
}

int machine_flush_disk(struct machine *machine, struct error *err)
{
	if (!machine_is_running(machine))
		return 0;
	scoped(agent_call) call = { .type = AGENT_SYNC };
	if (guest_link_ask(machine->instance->guest, &call, deadline_in(AGENT_TIMEOUT), err) < 0)
		return error_wrap(err, "flush the disk");
	return 0;
}

void machine_try_flush_disk(struct machine *machine)
{
	struct error err;
	if (machine_flush_disk(machine, &err) < 0)
		log_warning("%s: %s", machine->id, err.text);
}

int machine_freeze(struct machine *machine, struct error *err)
{
	struct vm *vm = machine_vm(machine);
	if (vm->driver->pause(vm, err) < 0)
		return -1;
	set_running(machine, false);
	return 0;
}

int machine_pause(struct machine *machine, struct error *err)
{
	machine_try_flush_disk(machine);
	if (machine_is_running(machine))
		volume_links_park(&machine->instance->volumes);
	if (machine_freeze(machine, err) == 0)
		return 0;
	instance_mount_volumes_soon(machine->instance, machine->host);
	return -1;
}

int machine_hold(struct machine *machine, struct error *err)
{
	if (machine_is_running(machine) && machine_freeze(machine, err) < 0)
		return -1;
	machine->is_held = true;
	return 0;
}

static int thaw(struct machine *machine, struct error *err)
{
	if (machine->is_held && disk_free_mib() < 4 * DISK_FULL_MIB)
		return error_set(err, ERR_CAPACITY, "the host's disk is full");
	guest_link_disconnect(machine->instance->guest);
	struct vm *vm = machine_vm(machine);
	return vm->driver->resume(vm, err);
}

int machine_run_on(struct machine *machine, struct error *err)
{
	if (thaw(machine, err) < 0)
		return -1;
	if (refresh_guest(machine, SAME_GUEST, AGENT_TIMEOUT, err) < 0)
		log_warning("%s: %s", machine->id, err->text);
	set_running(machine, true);
	machine->is_held = false;
	if (machine->instance->volumes.is_parked)
		instance_mount_volumes_soon(machine->instance, machine->host);
	return 0;
}

static int refuse_saved_memory(struct machine *machine, const struct error *why, struct error *err)
{
	halt_or_log(machine);
	return error_set(err, why->kind,
			 "the snapshot of %s: %s; to boot from its disk and lose the "
			 "memory, stop it and then start it",
			 machine->id, why->text);
}

/* A suspend that was cut short may have left its VMM running, and its files unsettled. */
static int launch_suspended(struct machine *machine, struct error *err)
{
	if (machine_halt(machine, err) < 0)
		return -1;
	if (files_offload(files_settle_save, &machine->files, err) < 0)
		return -1;
	return launch(machine, true, err);
}

static int load_suspended(struct machine *machine, struct error *err)
{
	HOLD_SEMAPHORE(&machine->host->restoring);
	struct error unusable;
	if (machine_check_cpu(&machine->files.manifest, &unusable) < 0)
		return refuse_saved_memory(machine, &unusable, err);

	/* The files are verified while the VMM starts. If both fail, the damage is reported, as it
	 * is the likely cause. */
	bool is_launched = launch_suspended(machine, err) == 0;
	if (files_verify(&machine->files, &unusable) < 0)
		return refuse_saved_memory(machine, &unusable, err);
	if (!is_launched)
		return abandon_start(machine, err);

	if (load_state(machine, err) < 0)
		return abandon_start(machine, err);
	if (files_offload(files_spend_snapshot, &machine->files, err) < 0)
		return abandon_start(machine, err);
	machine->is_unrefreshed = true;
	return 0;
}

/* A guest that lacks fresh entropy or its own identity must not run on. */
static void pause_unrefreshed(struct machine *machine)
{
	struct error err;
	set_running(machine, false);
	if (machine_freeze(machine, &err) < 0)
		log_error("%s: %s", machine->id, err.text);
}

static bool needs_identity(const struct machine *machine)
{
	return !files_lack(&machine->files, NEEDS_IDENTITY);
}

static unsigned changes_at_wake(const struct machine *machine)
{
	if (needs_identity(machine))
		return NEW_IDENTITY | NEW_GATEWAY;
	return machine->is_unrefreshed ? NEW_GATEWAY : SAME_GUEST;
}

int machine_wake(struct machine *machine, struct error *err)
{
	bool is_suspended = files_have(&machine->files, VM_STATE);
	if (is_suspended && load_suspended(machine, err) < 0)
		return -1;
	unsigned changes = changes_at_wake(machine);
	if (thaw(machine, err) < 0)
		return -1;
	if (refresh_guest(machine, changes, AGENT_TIMEOUT, err) < 0) {
		pause_unrefreshed(machine);
		blame_damage(machine->instance, err);
		return -1;
	}
	if (mount_volumes(machine, err) < 0) {
		volume_links_park(&machine->instance->volumes);
		pause_unrefreshed(machine);
		return -1;
	}
	machine->is_held = false;
	machine->is_unrefreshed = false;
	if (changes & NEW_IDENTITY)
		return files_confirm_identity(&machine->files, err);
	return 0;
}

/* A VMM that is slow to answer still holds a user's work, and is taken to be running. */
static enum vm_status status_or_running(struct machine *machine)
{
	struct vm *vm = machine_vm(machine);
	enum vm_status status = VM_RUNNING;
	struct error err;
	if (vm->driver->status(vm, &status, &err) < 0)
		log_warning("%s: %s", machine->id, err.text);
	return status;
}

int machine_adopt(struct machine *machine, struct error *err)
{
	/* With a snapshot there, the VMM had either just saved it or not yet run from it. */
	if (files_have(&machine->files, VM_STATE))
		return machine_halt(machine, err);

	struct manifest *manifest = &machine->files.manifest;
	if (manifest_load(machine->files.folder, manifest, err) < 0)
		return -1;
	machine->instance = instance_adopt(machine->host, machine->id, manifest, err);
	if (!machine->instance) {
		bool has_exited = err->errnum == ESRCH || err->errnum == ENOENT;
		if (has_exited)
			return machine_halt(machine, err);
		return -1;
	}

	enum vm_status status = status_or_running(machine);
	if (status == VM_UNSTARTED)
		return machine_halt(machine, err);
	machine->instance->volumes.is_parked = true;
	if (status == VM_PAUSED)
		return 0;
	if (needs_identity(machine)) {
		pause_unrefreshed(machine);
		return 0;
	}
	set_running(machine, true);
	guest_link_connect_soon(machine->instance->guest);
	instance_mount_volumes_soon(machine->instance, machine->host);
	return 0;
}

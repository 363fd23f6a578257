#include "node/machine/instance.h"

#include "base/alloc.h"
#include "node/storage/artifacts.h"
#include "node/storage/read_errors.h"

#define EXIT_TIMEOUT SECONDS(10)

/* A cgroup also pays for the gateway's buffers, and for the host's cache of its files, which the
 * kernel can take back. */
#define CACHE_ROOM_MIB 160

struct instance *instance_hold(struct instance *instance)
{
	instance->references++;
	return instance;
}

void instance_release(struct instance *instance)
{
	if (!instance || --instance->references)
		return;
	guest_link_release(instance->guest);
	vmm_process_release(instance->vmm);
	free(instance);
}

static struct vm vm_of(const struct host *host, const struct manifest *manifest)
{
	return (struct vm){
		.driver = manifest->platform.driver,
		.kvm = manifest->platform.kvm,
		.size = manifest->size,
		.hotplug = manifest->hotplug,
		.rates = host->rates,
	};
}

struct instance *instance_adopt(struct host *host, const char *id, const struct manifest *manifest,
				struct error *err)
{
	struct vm vm = vm_of(host, manifest);
	struct vmm_process *vmm = vmm_process_open(host->cells, id, &vm, host->crash_listener, err);
	if (!vmm)
		return NULL;
	struct instance *instance = xzalloc(sizeof(*instance));
	*instance = (struct instance){
		.references = 1,
		.cells = host->cells,
		.vmm = vmm,
		.guest = guest_link_new(vmm),
	};
	instance->volumes =
		(struct volume_links){ &host->volume_servers, instance->guest, vmm->id };
	gateway_link_open(&instance->gateway, &host->gateways, vmm);
	return instance;
}

static int grant_program(struct packet *request, const struct machine_files *files,
			 struct error *err)
{
	const struct platform *platform = &files->manifest.platform;
	struct path program = platform_program(platform);
	if (platform->driver->wants_own_copy)
		program = files_path(files, VM_OWN_PROGRAM);
	return cell_request_grant(request, platform->driver->program, program.text, GRANT_EXECUTE,
				  err);
}

static int grant_files(struct packet *request, const struct machine_files *files, bool restoring,
		       struct error *err)
{
	const struct platform *platform = &files->manifest.platform;
	const struct {
		const char *name;
		const struct digest *artifact; /* NULL for a file in the machine's folder */
		enum grant_access access;
		bool wanted;
	} grants[] = {
		{ "lib", &platform->vmm, GRANT_EXECUTE, true },
		{ VM_KERNEL, &platform->kernel, GRANT_READ, !restoring },
		{ VM_INITRAMFS, &platform->initramfs, GRANT_READ, !restoring },
		{ VM_MODULES, &platform->modules, GRANT_READ, true },
		{ VM_IMAGE, &files->manifest.image, GRANT_READ, true },
		{ VM_MEMORY, NULL, GRANT_READ, true },
		{ VM_STATE, NULL, GRANT_READ, restoring },
		{ VM_DISK, NULL, GRANT_WRITE, true },
		{ VM_NEXT_MEMORY, NULL, GRANT_WRITE, true },
		{ VM_NEXT_STATE, NULL, GRANT_WRITE, true },
	};
	FOREACH(grant, grants) {
		if (!grant->wanted)
			continue;
		struct path path = files_path(files, grant->name);
		if (grant->artifact)
			path = artifact_path(grant->artifact->hex);
		if (cell_request_grant(request, grant->name, path.text, grant->access, err) < 0)
			return -1;
	}
	return grant_program(request, files, err);
}

static struct cell_limits limits_of(const struct vm *vm)
{
	uint64_t memory_file_mib =
		vm->size.memory_mib - vm->hotplug.plugged_mib + vm->hotplug.region_mib;
	return (struct cell_limits){
		/* The extra half a core is for the VMM's device emulation, and the gateway. */
		.cpu_percent = 100 * vm->size.vcpu + 50,
		.memory_bytes = MIB(capacity_cost_mib(vm->driver, &vm->size) + CACHE_ROOM_MIB),
		.file_bytes = MIB(greater(memory_file_mib, vm->size.disk_mib)),
		.kvm = vm->kvm,
	};
}

static int start_cell(struct host *host, const char *id, const struct machine_files *files,
		      bool restoring, struct error *err)
{
	struct vm vm = vm_of(host, &files->manifest);
	struct cell_limits limits = limits_of(&vm);
	scoped(strings) argv = { 0 };
	vm.driver->command_line(&vm, restoring, &argv);

	scoped(packet) request = { 0 };
	cell_request_init(&request, id, &limits, &argv);
	if (grant_files(&request, files, restoring, err) < 0)
		return -1;
	return cells_start(host->cells, &request, err);
}

struct instance *instance_launch(struct host *host, const char *id,
				 const struct machine_files *files, bool restoring,
				 struct error *err)
{
	const struct platform *platform = &files->manifest.platform;
	if (files_offload(files_prepare_launch, files, err) < 0)
		return NULL;
	if (host_check_platform(host, platform, err) < 0)
		return NULL;
	if (start_cell(host, id, files, restoring, err) < 0)
		return NULL;
	struct instance *instance = instance_adopt(host, id, &files->manifest, err);
	if (!instance)
		error_wrap(err, "%s exited at once", platform->driver->program);
	return instance;
}

int instance_end(struct instance *instance, struct error *err)
{
	instance->vmm->ending = true;
	instance->guest->is_accepting = false;
	guest_link_disconnect(instance->guest);
	gateway_link_close(&instance->gateway);
	volume_links_close(&instance->volumes);
	if (cells_destroy(instance->cells, instance->vmm->id, err) < 0)
		return -1;
	vmm_process_await_exit(instance->vmm, deadline_in(EXIT_TIMEOUT));
	return 0;
}

int instance_take_size(struct instance *instance, const struct manifest *manifest,
		       struct error *err)
{
	struct vm *vm = &instance->vmm->vm;
	vm->size = manifest->size;
	vm->hotplug = manifest->hotplug;
	struct cell_limits limits = limits_of(vm);
	return cells_raise_limits(instance->cells, instance->vmm->id, &limits, err);
}

bool instance_has_crashed(const struct instance *instance)
{
	return instance->vmm->vm.is_broken || !vm_alive(&instance->vmm->vm);
}

/* The memory comes first, since a drive also fails to read into a page that is lost. */
static const char *find_damaged_file(const struct instance *instance)
{
	struct machine_files files = files_of(instance->vmm->id);
	const char *name = instance->vmm->vm.unreadable_drive;
	if (files_have_bad_block(&files, VM_MEMORY))
		name = VM_MEMORY;
	if (name)
		files_distrust(&files, name);
	return name;
}

bool instance_find_damage(struct instance *instance, struct error *damage)
{
	if (!instance_has_crashed(instance) || instance->vmm->ending)
		return false;
	owned(instance) held = instance_hold(instance);
	if (!held->is_examined)
		held->damaged_file = find_damaged_file(held);
	held->is_examined = true;
	if (!held->damaged_file)
		return false;
	error_set(damage, ERR_PRECONDITION,
		  "its file '%s' is damaged: the host cannot read a block of it",
		  held->damaged_file);
	return true;
}

int instance_measure(struct instance *instance, struct node_usage *usage, struct error *err)
{
	struct cell_limits limits = limits_of(&instance->vmm->vm);
	*usage = (struct node_usage){
		.cpu_percent_max = limits.cpu_percent,
		.memory_max = limits.memory_bytes,
		.tasks_max = CELL_TASKS_MAX,
	};
	usage->gateway_answers = gateway_link_count_flows(&instance->gateway, &usage->flows);
	if (cells_measure(instance->cells, instance->vmm->id, usage, err) < 0)
		return error_as(err, ERR_UNAVAILABLE);
	return 0;
}

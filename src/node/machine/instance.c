#include "node/machine/instance.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "node/guest/stream.h"
#include "node/machine/capacity.h"
#include "node/storage/artifacts.h"

#define EXIT_TIMEOUT SECONDS(10)
#define GREETING_TIMEOUT SECONDS(20)
#define FIRST_GREETING_PATIENCE 500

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
	agent_close(instance->agent);
	vm_disconnect(&instance->vm);
	watch_free(instance->process);
	fd_close(&instance->vm.run_dir);
	free(instance);
}

static void await_exit(void *arg)
{
	owned(instance) instance = arg;
	while (vm_alive(&instance->vm))
		watch_readable(instance->process, NEVER);
	instance->exited = true;
	waitq_wake(&instance->changed);
	if (!instance->ending)
		instance->host->on_crash(instance->host, instance->id);
}

static struct vm vm_of(const struct host *host, const struct manifest *manifest)
{
	return (struct vm){
		.driver = manifest->platform.driver,
		.kvm = manifest->platform.kvm,
		.size = manifest->size,
		.rates = host->rates,
		.run_dir = -1,
	};
}

struct instance *instance_adopt(struct host *host, const char *id, const struct manifest *manifest,
				struct error *err)
{
	owned(instance) instance = xzalloc(sizeof(*instance));
	*instance = (struct instance){ .references = 1, .host = host, .vm = vm_of(host, manifest) };
	text_copy(instance->id, id);
	if (cells_open(host->cells, id, &instance->vm.pidfd, &instance->vm.run_dir, err) < 0)
		return NULL;
	instance->process = watch_new(instance->vm.pidfd, err);
	if (!instance->process || fiber_spawn(await_exit, instance, err) < 0)
		return NULL;
	instance_hold(instance); /* for await_exit */
	gateway_supervise(instance);
	return take(instance);
}

static int grant_files(struct packet *request, const struct machine_files *files, bool restoring,
		       struct error *err)
{
	const struct platform *platform = &files->manifest.platform;
	const struct vmm_driver *driver = platform->driver;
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
		struct path path = grant->artifact ? artifact_path(grant->artifact->hex)
						   : files_path(files, grant->name);
		if (grant->wanted &&
		    cell_request_grant(request, grant->name, path.text, grant->access, err) < 0)
			return -1;
	}
	struct path program =
		driver->wants_own_copy
			? files_path(files, VM_OWN_PROGRAM)
			: path_of("%s/%s", artifact_path(platform->vmm.hex).text, driver->program);
	return cell_request_grant(request, driver->program, program.text, GRANT_EXECUTE, err);
}

int host_allows(const struct host *host, const struct platform *platform, struct error *err)
{
	if (host->leaving)
		return error_set(err, ERR_UNAVAILABLE, "the server is stopping");
	if (!platform->kvm && !host->emulation_allowed)
		return error_set(
			err, ERR_PRECONDITION,
			"emulation is no security boundary, so a server "
			"that listens beyond loopback uses it only with --allow-emulation");
	if (host->rates.network_mib_per_s && !platform->driver->can_limit_network)
		return error_set(err, ERR_PRECONDITION, "%s cannot enforce --network-bandwidth",
				 platform->driver->name);
	return 0;
}

static struct cell_limits limits_of(const struct vm *vm)
{
	return (struct cell_limits){
		/* The extra half a core is for the VMM's device emulation, and the gateway. */
		.cpu_percent = 100 * vm->size.vcpu + 50,
		.memory_bytes = MIB(capacity_cost_mib(vm->driver, &vm->size) + CACHE_ROOM_MIB),
		.file_bytes = MIB(greater(vm->size.memory_mib, vm->size.disk_mib)),
		.kvm = vm->kvm,
	};
}

int instance_measure(struct instance *instance, struct node_usage *usage, struct error *err)
{
	struct cell_limits limits = limits_of(&instance->vm);
	*usage = (struct node_usage){ limits.cpu_percent, limits.memory_bytes, CELL_TASKS_MAX };
	usage->gateway_answers = gateway_count(instance, &usage->flows);
	if (cells_measure(instance->host->cells, instance->id, usage, err) < 0)
		return error_as(err, ERR_UNAVAILABLE);
	return 0;
}

struct instance *instance_launch(struct host *host, const char *id, struct machine_files *files,
				 bool restoring, struct error *err)
{
	struct vm vm = vm_of(host, &files->manifest);
	struct cell_limits limits = limits_of(&vm);
	scoped(strings) argv = { 0 };
	scoped(packet) request = { 0 };
	vm.driver->command_line(&vm, restoring, &argv);
	cell_request_init(&request, id, &limits, &argv);
	if (fiber_offload(files_prepare_launch, files, err) < 0 ||
	    host_allows(host, &files->manifest.platform, err) < 0 ||
	    grant_files(&request, files, restoring, err) < 0 ||
	    cells_start(host->cells, &request, err) < 0)
		return NULL;
	struct instance *instance = instance_adopt(host, id, &files->manifest, err);
	if (!instance)
		error_wrap(err, "%s exited at once", vm.driver->program);
	return instance;
}

int instance_end(struct instance *instance, struct error *err)
{
	instance->ending = true;
	agent_close(take(instance->agent));
	gateway_let_go(instance);
	if (cells_destroy(instance->host->cells, instance->id, err) < 0)
		return -1;
	int64_t deadline = deadline_in(EXIT_TIMEOUT);
	while (!instance->exited && waitq_wait(&instance->changed, deadline))
		continue;
	return 0;
}

/* If a guest writes just as the last connection ends, QEMU throttles its port until the next one
 * has ended too. So a greeting that is not answered, or is cut, is repeated, ever more patiently.
 */
static struct agent *dial_agent(struct instance *instance, int64_t deadline, struct error *err)
{
	for (int64_t patience = FIRST_GREETING_PATIENCE;; patience *= 2) {
		struct stream *stream =
			instance->vm.driver->connect_agent(&instance->vm, deadline, err);
		struct agent *agent =
			stream ? agent_connect(stream, lesser(deadline, deadline_in(patience)), err)
			       : NULL;
		if (agent || !stream || !vm_alive(&instance->vm) ||
		    (err->kind != ERR_TIMEOUT &&
		     (err->kind != ERR_UNAVAILABLE || patience > GREETING_TIMEOUT)) ||
		    now_ms() >= deadline || instance->ending || fiber_interrupted())
			return agent;
	}
}

int instance_reach_agent(struct instance *instance, int64_t deadline, struct error *err)
{
	while (instance->dialing)
		if (!waitq_wait(&instance->changed, deadline))
			return error_set(err, ERR_TIMEOUT,
					 "the guest's agent did not answer in time");
	if (agent_connected(instance->agent))
		return 0;
	if (instance->ending)
		return error_set(err, ERR_UNAVAILABLE, "the sandbox is not running");
	agent_close(take(instance->agent));
	instance->dialing = true;
	instance->agent = dial_agent(instance, deadline, err);
	instance->dialing = false;
	waitq_wake(&instance->changed);
	conduits_announce(instance);
	if (instance->agent)
		return 0;
	if (err->kind == ERR_TIMEOUT)
		return -1;
	return error_as(err, ERR_UNAVAILABLE);
}

static void greet_agent(void *arg)
{
	owned(instance) instance = arg;
	struct error next_call_tries_again;
	instance_reach_agent(instance, deadline_in(GREETING_TIMEOUT), &next_call_tries_again);
}

void instance_greet_agent_soon(struct instance *instance)
{
	struct error err;
	if (fiber_spawn(greet_agent, instance, &err) == 0)
		instance_hold(instance);
}

int instance_ask(struct instance *instance, struct agent_call *call, int64_t deadline,
		 struct error *err)
{
	if (instance_reach_agent(instance, deadline, err) < 0)
		return -1;
	return agent_ask(instance->agent, call, deadline, err);
}

void instance_read_console(const struct instance *instance, size_t most, struct buffer *text)
{
	/* The VMM owns the folder, and may have put anything under that name. */
	auto_fd int console = openat(instance->vm.run_dir, CELL_CONSOLE,
				     O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	struct stat status;
	if (console < 0 || fstat(console, &status) < 0 || !S_ISREG(status.st_mode))
		return;
	size_t size = lesser((size_t)status.st_size, most);
	ssize_t got = pread(console, buffer_room(text, size), size, status.st_size - (off_t)size);
	buffer_grew(text, (size_t)greater(got, 0));
}

int instance_explain(const struct instance *instance, struct error *err)
{
	scoped(buffer) text = { 0 };
	instance_read_console(instance, 280, &text);
	if (!text.len)
		return -1;
	char *tail = (char *)text.at;
	for (char *at = tail; (at = strpbrk(at, "\r\n"));)
		*at = ' ';
	text_make_printable(tail);
	return error_set(err, err->kind, "%s; its console ends: %s", err->text, tail);
}

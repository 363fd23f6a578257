/* The local node as a whole: its table of calls, and how it starts and leaves. */
#include "base/log.h"
#include "node/guest/stream.h"
#include "node/local/local_private.h"
#include "node/local/platform_choice.h"
#include "node/storage/artifacts.h"
#include "wire/imager_protocol.h"

static void describe(struct node *node, struct node_info *info)
{
	struct local_node *local = local_of(node);
	struct error no_room;
	*info = (struct node_info){
		.id = local->id,
		.why_not_ready = "the server is still starting its first sandbox",
		.cpus = uv_available_parallelism(),
		.ready = local->ready,
		.disk_is_low = local_disk_is_low(local),
		.disk_has_recovered = local_disk_has_recovered(local),
	};
	if (!local->ready)
		return;
	info->vmm = local->platform.driver->name;
	info->vmm_version = local->platform.vmm_version;
	info->accelerator = platform_accelerator(&local->platform);
	info->cpu = local->platform.cpu.text;
	info->memory_mib = local->capacity.memory_mib;
	info->promised_mib = local->capacity.promised_mib;
	info->max_sandboxes = local->capacity.max_sandboxes;
	info->sandboxes = local->capacity.sandboxes;
	info->has_room = capacity_check(&local->capacity,
					capacity_cost_mib(local->platform.driver, &default_vm_size),
					&no_room) == 0;
}

static void attach(struct node *node, const struct node_owner *owner)
{
	local_of(node)->host.owner = owner;
	waitq_wake(&local_of(node)->host.owner_came);
}

/* A gateway that starts later asks for the policy then. */
static int enforce(struct node *node, const char *id, struct error *err)
{
	struct instance *running = resident_instance(local_of(node), id);
	if (!running)
		return 0;
	owned(instance) instance = instance_hold(running);
	return gateway_enforce(instance, err);
}

static int measure(struct node *node, const char *id, struct node_usage *usage, struct error *err)
{
	struct instance *running = resident_instance(local_of(node), id);
	if (!running)
		return error_set(err, ERR_UNAVAILABLE, "the sandbox is not running");
	owned(instance) instance = instance_hold(running);
	return instance_measure(instance, usage, err);
}

static const struct node_ops local_ops = {
	.measure = measure,
	.read_console = local_read_console,
	.snapshot = local_snapshot,
	.roll_back = local_roll_back,
	.drop_snapshot = local_drop_snapshot,
	.make_image = local_make_image,
	.drop_image = local_drop_image,
	.attach = attach,
	.enforce = enforce,
	.describe = describe,
	.inspect = local_inspect,
	.order_spares = local_stock,
	.count_spares = local_count_spares,
	.claim = local_claim,
	.make_room = local_make_room,
	.reserve = local_reserve,
	.reserve_fork = local_reserve_fork,
	.create = local_create,
	.change = local_change,
	.spawn = local_spawn,
	.read = local_read,
	.detach = local_detach,
	.write = local_write,
	.resize = local_resize,
	.connect = local_connect,
	.signal = local_signal,
	.processes = local_processes,
	.recall_usage = local_recall_usage,
};

static void on_crash(struct host *host, const char *id)
{
	struct local_node *local = container_of(host, struct local_node, host);
	const struct instance *instance = resident_instance(local, id);
	if (!instance)
		return;
	struct error what;
	error_set(&what, ERR_INTERNAL, "the VMM has exited");
	instance_explain(instance, &what);
	log_warning("%s: %s", id, what.text);
	local_keep_last_words(local, instance);
	if (host->owner)
		host->owner->on_change(host->owner->change_context, id);
}

static bool is_sandbox(const char *machine_id)
{
	return id_valid(machine_id, SANDBOX_PREFIX);
}

struct node *local_node_open(const struct local_options *options, struct error *err)
{
	unsigned cores = uv_available_parallelism();
	static struct local_node local;
	local = (struct local_node){
		.node.ops = &local_ops,
		.host = {
			.cells = cells_connect(options->launcher, err),
			.rates = options->rates,
			.capacity = &local.capacity,
			.clones_are_reflinks = folder_has_reflinks(".") > 0,
			.emulation_allowed = options->emulation_allowed,
			.booting.width = cores,
			.restoring.width = 2 * cores,
			.on_crash = on_crash,
		},
		.templates.host = &local.host,
		.id = options->id,
		.capacity.max_sandboxes = options->max_sandboxes,
		.capacity.disk_reserve_mib = options->disk_reserve_mib,
		.capacity.memory_mib = options->memory_mib ? options->memory_mib : capacity_default_memory_mib(),
	};
	if (!local.host.cells ||
	    gateway_kit_assemble(&options->gateway, &local.host.gateway_kit, err) < 0 ||
	    local_take_over(&local, options, err) < 0 || pool_start(&local, err) < 0 ||
	    fiber_spawn(local_watch_disk, &local, err) < 0)
		return NULL;
	return &local.node;
}

bool local_node_has_run(void)
{
	return !file_is_absent(AT_FDCWD, MACHINES);
}

struct import {
	int fd;
	struct digest *digest;
};

static int import(void *arg, struct error *err)
{
	const struct import *job = arg;
	return artifact_import(job->fd, job->digest, err);
}

int local_node_import_image(int fd, struct digest *digest, struct error *err)
{
	return fiber_offload(import, &(struct import){ fd, digest }, err);
}

static int import_imager(void *arg, struct error *err)
{
	const struct import *job = arg;
	return artifact_import_bundle(&(struct bundle_source){ job->fd, IMAGER_PROGRAM },
				      job->digest, err);
}

/* A folder with no disk yet is being made, of what others pin. */
static bool is_worth_pinning(const char *folder, const char *name)
{
	bool is_users = is_sandbox(name) || id_valid(name, SNAPSHOT_PREFIX);
	return is_users && !file_is_absent(AT_FDCWD, path_of("%s/" VM_DISK, folder).text);
}

static int list_pinned(const char *parent, struct strings *kept, struct error *err)
{
	scoped(strings) ids = { 0 };
	if (folder_list(AT_FDCWD, parent, &ids, err) < 0)
		return -1;
	for (size_t i = 0; i < ids.count; i++) {
		struct manifest manifest;
		struct path folder = path_of("%s/%s", parent, ids.items[i]);
		if (manifest_load(folder.text, &manifest, err) == 0)
			manifest_list_artifacts(&manifest, kept);
		else if (is_worth_pinning(folder.text, ids.items[i]))
			return -1;
	}
	return 0;
}

/* If a manifest cannot be read, nobody knows what it needs, and everything stays. */
static int sweep_artifacts(void *kept, struct error *err)
{
	if (list_pinned(MACHINES, kept, err) < 0 || list_pinned(SNAPSHOTS, kept, err) < 0)
		return -1;
	if (!file_is_absent(AT_FDCWD, UNCLAIMED) && list_pinned(UNCLAIMED, kept, err) < 0)
		return -1;
	return artifacts_remove_except(kept, err);
}

int local_node_prepare(struct node *node, const struct local_options *options, const char *image,
		       const struct strings *images, struct error *err)
{
	struct local_node *local = local_of(node);
	struct manifest trial = { .platform.cpu = cpu_identity(), .size = default_vm_size };
	text_copy(trial.image.hex, image);
	if (local_node_import_image(options->kernel, &trial.platform.kernel, err) < 0 ||
	    local_node_import_image(options->initramfs, &trial.platform.initramfs, err) < 0 ||
	    local_node_import_image(options->modules, &trial.platform.modules, err) < 0 ||
	    fiber_offload(import_imager, &(struct import){ options->imager, &local->imager }, err) <
		    0 ||
	    platform_choose(&local->templates, options, &trial, err) < 0)
		return -1;

	scoped(strings) kept = { 0 };
	manifest_list_artifacts(&trial, &kept);
	strings_add_all(&kept, STRINGS(local->imager.hex, local->host.gateway_kit.program.hex,
				       local->host.gateway_kit.roots.hex));
	for (size_t i = 0; i < images->count; i++)
		strings_add(&kept, "%s", images->items[i]);
	if (fiber_offload(sweep_artifacts, &kept, err) < 0)
		log_warning("unused files stay: %s", err->text);
	if (template_cache_keep_only(&trial.platform, err) < 0)
		log_warning("unused templates stay: %s", err->text);

	local->platform = trial.platform;
	local->ready = true;
	waitq_wake(&local->became_ready);
	return 0;
}

uint64_t local_node_leave(struct node *node)
{
	struct local_node *local = local_of(node);
	scoped(strings) cells = { 0 };
	struct error err;
	local->host.leaving = true;
	pool_close(local);
	if (cells_list(local->host.cells, &cells, &err) < 0)
		return local->capacity.sandboxes;
	uint64_t sandboxes = 0;
	for (size_t i = 0; i < cells.count; i++) {
		if (is_sandbox(cells.items[i]) && !pool_has_marked(cells.items[i]))
			sandboxes++;
		else if (cells_destroy(local->host.cells, cells.items[i], &err) < 0)
			log_warning("%s: %s", cells.items[i], err.text);
	}
	return sandboxes;
}

#include "node/local/local.h"

#include "base/log.h"
#include "node/local/disk_compaction.h"
#include "node/local/disk_watch.h"
#include "node/local/ops.h"
#include "node/local/platform_choice.h"
#include "node/local/takeover.h"
#include "node/storage/artifacts.h"
#include "node/storage/snapshot_files.h"
#include "node/storage/spare_marks.h"
#include "node/storage/sweep.h"
#include "node/storage/template_files.h"
#include "wire/imager_protocol.h"

static void on_crash(void *context, const char *id)
{
	struct local_node *local = context;
	const struct instance *instance = sandbox_table_find_instance(&local->sandboxes, id);
	if (!instance)
		return;
	struct error what;
	error_set(&what, ERR_INTERNAL, "the VMM has exited");
	vmm_process_explain(instance->vmm, &what);
	log_warning("%s: %s", id, what.text);
	crash_logs_add(&local->crash_logs, instance->vmm);
	host_report_change(&local->host, id);
}

static int open_host(struct local_node *local, const struct local_options *options,
		     struct error *err)
{
	struct cells *cells = cells_connect(options->launcher, err);
	if (!cells)
		return -1;
	uint64_t memory_mib = options->memory_mib;
	if (!memory_mib)
		memory_mib = capacity_default_memory_mib();
	unsigned cores = uv_available_parallelism();
	local->host = (struct host){
		.cells = cells,
		.gateways.cells = cells,
		.crash_listener = { on_crash, local },
		.capacity.max_sandboxes = options->max_sandboxes,
		.capacity.memory_mib = memory_mib,
		.capacity.disk_reserve_mib = options->disk_reserve_mib,
		.capacity.largest = options->largest,
		.rates = options->rates,
		.emulation_allowed = options->emulation_allowed,
		.has_reflinks = folder_has_reflinks(MACHINES) == REFLINKS_SUPPORTED,
		.has_volume_dir = options->has_volume_dir,
		.booting.width = cores,
		.restoring.width = 2 * cores,
	};
	if (volume_servers_open(&local->host.volume_servers, cells, options->fileserver,
				options->disk_reserve_mib, err) < 0)
		return -1;
	return gateway_config_build(&options->gateway, &local->host.gateways.config, err);
}

struct node *local_node_open(const struct local_options *options, struct error *err)
{
	/* A process has one local node, whose fibers run until the process ends. */
	static struct local_node local;
	local.node.ops = &local_node_ops;
	local.id = options->id;
	if (folder_ensure(AT_FDCWD, MACHINES, 0700, err) < 0)
		return NULL;
	if (open_host(&local, options, err) < 0)
		return NULL;
	local.templates = template_cache_new(&local.host);
	sandbox_table_init(&local.sandboxes, &local.host);
	if (local_take_over(&local.sandboxes, options, err) < 0)
		return NULL;
	local.pool = pool_start(&local.host, local.templates, err);
	if (!local.pool)
		return NULL;
	if (disk_watch_start(&local.sandboxes, err) < 0)
		return NULL;
	if (disk_compaction_start(&local.sandboxes, err) < 0)
		return NULL;
	return &local.node;
}

bool local_node_has_run(void)
{
	static const char *const folders[] = { ARTIFACTS, MACHINES, SNAPSHOTS };
	FOREACH(folder, folders) {
		scoped(strings) names = { 0 };
		struct error err;
		if (folder_list(AT_FDCWD, *folder, &names, &err) < 0 && err.errnum != ENOENT)
			return true;
		if (names.count)
			return true;
	}
	return false;
}

struct import_job {
	int fd;
	struct digest *digest;
};

static int import_image(void *arg, struct error *err)
{
	const struct import_job *job = arg;
	return artifact_import(job->fd, job->digest, err);
}

int local_node_import_image(int fd, struct digest *digest, struct error *err)
{
	return fiber_offload(import_image, &(struct import_job){ fd, digest }, err);
}

static int import_imager(void *arg, struct error *err)
{
	const struct import_job *job = arg;
	struct bundle_source source = { .program = job->fd, .name = IMAGER_PROGRAM };
	return artifact_import_bundle(&source, job->digest, err);
}

static void remove_unused_files(const struct local_node *local, const struct manifest *trial,
				const struct strings *images)
{
	const struct gateway_config *gateway = &local->host.gateways.config;
	scoped(strings) kept = { 0 };
	manifest_list_artifacts(trial, &kept);
	strings_add_all(&kept,
			STRINGS(local->imager.hex, gateway->program.hex, gateway->roots.hex));
	strings_add(&kept, "%s", local->host.volume_servers.program.hex);
	for (size_t i = 0; i < images->count; i++)
		strings_add(&kept, "%s", images->items[i]);

	struct error err;
	if (sweep_artifacts(&kept, &err) < 0)
		log_warning("unused files stay: %s", err.text);
	if (templates_keep_only(&trial->platform, &err) < 0)
		log_warning("unused templates stay: %s", err.text);
}

int local_node_prepare(struct node *node, const struct local_options *options, const char *image,
		       const struct strings *images, struct error *err)
{
	struct local_node *local = local_of(node);
	struct import_job imager = { options->imager, &local->imager };
	if (fiber_offload(import_imager, &imager, err) < 0)
		return -1;
	struct manifest trial;
	if (platform_choose(&local->host, local->templates, options, image, &trial, err) < 0)
		return -1;
	remove_unused_files(local, &trial, images);
	host_set_platform(&local->host, &trial.platform);
	return 0;
}

static bool is_sandbox(const char *cell)
{
	return id_valid(cell, SANDBOX_PREFIX) && !spare_is_marked(cell);
}

uint64_t local_node_leave(struct node *node)
{
	struct local_node *local = local_of(node);
	host_leave(&local->host);
	pool_close(local->pool);

	scoped(strings) cells = { 0 };
	struct error err;
	if (cells_list(local->host.cells, &cells, &err) < 0)
		return local->host.capacity.sandboxes;
	uint64_t sandboxes = 0;
	for (size_t i = 0; i < cells.count; i++) {
		if (cell_serves_mount(cells.items[i]))
			continue;
		if (is_sandbox(cells.items[i]))
			sandboxes++;
		else if (cells_destroy(local->host.cells, cells.items[i], &err) < 0)
			log_warning("%s: %s", cells.items[i], err.text);
	}
	return sandboxes;
}

#include "node/local/ops.h"

#include "node/guest/processes.h"
#include "node/guest/shares.h"
#include "node/local/changes.h"
#include "node/local/create.h"
#include "node/local/images.h"
#include "node/local/sizes.h"
#include "node/local/snapshots.h"
#include "node/local/states.h"
#include "node/machine/recording.h"
#include "node/machine/volumes.h"
#include "node/storage/snapshot_files.h"
#include "node/storage/space_scan.h"

static struct sandbox_table *table_of(struct node *node)
{
	return &local_of(node)->sandboxes;
}

/* NULL if the sandbox has no VMM. */
static struct guest_link *guest_of(struct node *node, const char *sandbox)
{
	struct instance *instance = sandbox_table_find_instance(table_of(node), sandbox);
	return instance ? instance->guest : NULL;
}

static void attach(struct node *node, const struct node_owner *owner)
{
	host_attach(&local_of(node)->host, owner);
}

static void describe(struct node *node, struct node_info *info)
{
	const struct local_node *local = local_of(node);
	const struct capacity *capacity = &local->host.capacity;
	const struct platform *platform = &local->host.platform;
	*info = (struct node_info){
		.id = local->id,
		.why_not_ready = "the server is still starting its first sandbox",
		.ceilings = capacity_ceilings(capacity, platform->driver),
		.ready = local->host.is_ready,
		.has_volume_dir = local->host.has_volume_dir,
		.disk_is_low = capacity_disk_is_low(capacity),
		.disk_has_recovered = capacity_disk_has_recovered(capacity),
	};
	if (!info->ready)
		return;
	info->vmm = platform->driver->name;
	info->vmm_version = platform->vmm_version;
	info->accelerator = platform_accelerator(platform);
	info->cpu = platform->cpu.text;
	info->memory_mib = capacity->memory_mib;
	info->promised_mib = capacity->promised_mib;
	info->max_sandboxes = capacity->max_sandboxes;
	info->sandboxes = capacity->sandboxes;
	uint64_t cost_mib = capacity_cost_mib(platform->driver, &default_vm_size);
	struct error ignored;
	info->has_room = capacity_check(capacity, cost_mib, &ignored) == 0;
}

static int inspect(struct node *node, const char *sandbox, struct node_report *report,
		   struct error *err)
{
	local_inspect(table_of(node), sandbox, report);
	return 0;
}

static void order_spares(struct node *node, const struct spare_order *orders, size_t count)
{
	pool_order(local_of(node)->pool, orders, count);
}

static void count_spares(struct node *node, const struct spare_order *order,
			 struct spare_counts *counts)
{
	pool_count(local_of(node)->pool, order, counts);
}

static bool claim(struct node *node, const struct spare_order *order, struct id *id)
{
	return local_claim(table_of(node), local_of(node)->pool, order, id);
}

static bool make_room(struct node *node, const struct vm_size *size, const struct strings *leaving)
{
	return local_make_room(table_of(node), local_of(node)->pool, size, leaving);
}

static int reserve(struct node *node, const char *sandbox, const struct vm_size *size,
		   struct error *err)
{
	return local_reserve(table_of(node), sandbox, size, err);
}

static int reserve_fork(struct node *node, const char *sandbox, const char *snapshot_id,
			const struct strings *children, struct error *err)
{
	return local_reserve_fork(table_of(node), sandbox, snapshot_id, children, err);
}

static int create(struct node *node, const char *sandbox, const struct node_source *source,
		  struct error *err)
{
	return local_create(table_of(node), local_of(node)->templates, sandbox, source, err);
}

static int change(struct node *node, const char *sandbox, enum node_change what, struct error *err)
{
	return local_change(table_of(node), sandbox, what, err);
}

static int set_size(struct node *node, const char *sandbox, const struct vm_size *size,
		    struct error *err)
{
	return local_set_size(table_of(node), sandbox, size, err);
}

static enum growth grow_disk(struct node *node, const char *sandbox, uint64_t disk_mib,
			     struct error *err)
{
	return local_grow_disk(table_of(node), sandbox, disk_mib, err);
}

static enum growth grow_memory(struct node *node, const char *sandbox, uint64_t memory_mib,
			       struct error *err)
{
	return local_grow_memory(table_of(node), sandbox, memory_mib, err);
}

static int measure(struct node *node, const char *sandbox, struct node_usage *usage,
		   struct error *err)
{
	struct instance *found = sandbox_table_find_instance(table_of(node), sandbox);
	if (!found)
		return guest_not_running(err);
	owned(instance) instance = instance_hold(found);
	return instance_measure(instance, usage, err);
}

static int read_console(struct node *node, const char *sandbox, struct buffer *text,
			struct error *err)
{
	const struct instance *instance = sandbox_table_find_instance(table_of(node), sandbox);
	if (!instance)
		return crash_logs_read(&local_of(node)->crash_logs, sandbox, text, err);
	vmm_process_read_console(instance->vmm, CONSOLE_MAX, text);
	return 0;
}

static int snapshot(struct node *node, const char *sandbox, const struct snapshot_order *order,
		    struct snapshot_report *report, struct error *err)
{
	return local_snapshot(table_of(node), sandbox, order, report, err);
}

static int roll_back(struct node *node, const char *sandbox, const char *snapshot_id,
		     struct error *err)
{
	return local_roll_back(table_of(node), sandbox, snapshot_id, err);
}

static int drop_snapshot(struct node *node, const char *snapshot_id, struct error *err)
{
	return snapshot_files_remove(snapshot_id, err);
}

static int record_input(struct node *node, const char *sandbox, const struct input_record *record,
			uint64_t limit, struct error *err)
{
	struct machine unallocated;
	struct machine *machine = sandbox_table_machine(table_of(node), sandbox, &unallocated);
	return machine_record_input(machine, record, limit, &(struct recording_sizes){ 0 }, err);
}

static int open_inputs(struct node *node, const char *snapshot_id, struct error *err)
{
	struct machine_files files = snapshot_files(snapshot_id);
	int fd = open(files_path(&files, INPUTS_FILE).text, O_RDONLY | O_CLOEXEC);
	return fd < 0 ? error_sys(err, "open the recording") : fd;
}

static int compare_traffic(struct node *node, const char *sandbox, uint64_t until,
			   struct findings *findings, struct error *err)
{
	struct instance *found = sandbox_table_find_instance(table_of(node), sandbox);
	if (!found)
		return guest_not_running(err);
	owned(instance) instance = instance_hold(found);
	return gateway_link_compare(&instance->gateway, until, findings, err);
}

static int make_image(struct node *node, const struct layer_feed *layers,
		      struct image_report *report, struct error *err)
{
	struct local_node *local = local_of(node);
	/* The sweep at the node's start would take a new image for an unused one. */
	host_await_platform(&local->host);
	return local_make_image(&local->host, &local->imager, layers, report, err);
}

static int drop_image(struct node *node, const char *digest, struct error *err)
{
	host_await_platform(&local_of(node)->host);
	return local_drop_image(digest, err);
}

static int scan_space(void *survey, struct error *err)
{
	return space_scan(survey, err);
}

static int survey_space(struct node *node, struct space_survey *survey, struct error *err)
{
	return fiber_offload(scan_space, survey, err);
}

static int remount(struct node *node, const char *sandbox, struct error *err)
{
	struct host *host = &local_of(node)->host;
	struct instance *found = sandbox_table_find_instance(table_of(node), sandbox);
	if (found && found->guest->is_accepting) {
		owned(instance) instance = instance_hold(found);
		if (instance_mount_volumes(instance, host, err) < 0)
			return -1;
	}
	return host_end_unused_servers(host, sandbox, err);
}

static struct stream *open_volume(struct node *node, const struct volume_access *volume,
				  struct error *err)
{
	return volume_servers_open_for_api(&local_of(node)->host.volume_servers, volume, err);
}

static int drop_volume(struct node *node, const char *volume, struct error *err)
{
	return cells_remove_volume(local_of(node)->host.cells, volume, err);
}

static int enforce(struct node *node, const char *sandbox, struct error *err)
{
	struct instance *found = sandbox_table_find_instance(table_of(node), sandbox);
	if (!found)
		return 0; /* a gateway that starts later gets the policy then */
	owned(instance) instance = instance_hold(found);
	gateway_link_announce_policy(&instance->gateway);
	return gateway_link_await_policy(&instance->gateway, err);
}

static int start_deferred_init(struct node *node, const char *sandbox, struct error *err)
{
	const struct allocation *allocation = sandbox_table_find(table_of(node), sandbox);
	if (!allocation || !allocation->machine.defers_init)
		return 0;
	return guest_start_init(guest_of(node, sandbox), err);
}

static int spawn(struct node *node, struct process_ref ref, const struct process_spec *spec,
		 uint32_t *pid, struct error *err)
{
	if (start_deferred_init(node, ref.sandbox, err) < 0)
		return -1;
	return guest_process_spawn(guest_of(node, ref.sandbox), ref.process, spec, pid, err);
}

static int read_output(struct node *node, struct process_ref ref, uint64_t after, int64_t deadline,
		       struct process_output *output, struct error *err)
{
	return guest_process_read(guest_of(node, ref.sandbox), ref.process, after, deadline, output,
				  err);
}

static void detach(struct node *node, struct process_ref ref)
{
	guest_process_detach(guest_of(node, ref.sandbox), ref.process);
}

static int write_input(struct node *node, struct process_ref ref, const struct process_input *input,
		       uint64_t *written_in_all, struct error *err)
{
	return guest_process_write(guest_of(node, ref.sandbox), ref.process, input, written_in_all,
				   err);
}

static int resize(struct node *node, struct process_ref ref, struct terminal_size size,
		  struct error *err)
{
	return guest_process_resize(guest_of(node, ref.sandbox), ref.process, size, err);
}

static int send_signal(struct node *node, struct process_ref ref, int number, bool whole_tree,
		       struct error *err)
{
	return guest_process_signal(guest_of(node, ref.sandbox), ref.process, number, whole_tree,
				    err);
}

static int processes(struct node *node, struct process_ref ref, struct process_list *list,
		     struct error *err)
{
	return guest_process_list(guest_of(node, ref.sandbox), ref.process, list, err);
}

static int recall_usage(struct node *node, const char *sandbox, struct usage_history *history,
			struct error *err)
{
	return guest_recall_usage(guest_of(node, sandbox), history, err);
}

static int read_activity(struct node *node, const char *sandbox, struct guest_activity *activity,
			 struct error *err)
{
	return guest_read_activity(guest_of(node, sandbox), activity, err);
}

static struct stream *connect_to_port(struct node *node, const char *sandbox, uint16_t port,
				      struct error *err)
{
	return guest_stream_open(guest_of(node, sandbox), port, err);
}

static struct stream *mount_folder(struct node *node, const char *sandbox,
				   const struct guest_share *share, struct error *err)
{
	return guest_mount_folder(guest_of(node, sandbox), share, err);
}

const struct node_ops local_node_ops = {
	.attach = attach,
	.describe = describe,
	.inspect = inspect,
	.order_spares = order_spares,
	.count_spares = count_spares,
	.claim = claim,
	.make_room = make_room,
	.reserve = reserve,
	.reserve_fork = reserve_fork,
	.create = create,
	.change = change,
	.set_size = set_size,
	.grow_disk = grow_disk,
	.grow_memory = grow_memory,
	.measure = measure,
	.read_console = read_console,
	.snapshot = snapshot,
	.roll_back = roll_back,
	.drop_snapshot = drop_snapshot,
	.record_input = record_input,
	.open_inputs = open_inputs,
	.compare_traffic = compare_traffic,
	.make_image = make_image,
	.drop_image = drop_image,
	.images_share_blocks = local_images_share_blocks,
	.survey_space = survey_space,
	.remount = remount,
	.open_volume = open_volume,
	.drop_volume = drop_volume,
	.enforce = enforce,
	.spawn = spawn,
	.read = read_output,
	.detach = detach,
	.write = write_input,
	.resize = resize,
	.signal = send_signal,
	.processes = processes,
	.recall_usage = recall_usage,
	.read_activity = read_activity,
	.connect = connect_to_port,
	.mount_folder = mount_folder,
};

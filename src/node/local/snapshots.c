#include "node/local/snapshots.h"

#include "base/alloc.h"
#include "base/log.h"
#include "node/local/changes.h"
#include "node/machine/save.h"
#include "node/storage/snapshot_files.h"

int local_reserve_fork(struct sandbox_table *table, const char *id, const char *snapshot_id,
		       const struct strings *children, struct error *err)
{
	struct machine unallocated;
	const struct machine *parent = sandbox_table_machine(table, id, &unallocated);
	uint64_t reserve_mib = table->host->capacity.disk_reserve_mib;
	uint64_t snapshot_mib = machine_capture_mib(parent, true);
	uint64_t child_mib = host_clone_mib(table->host, &parent->files);
	if (disk_check(reserve_mib, snapshot_mib + children->count * child_mib, err) < 0)
		return error_wrap(err, "no room for the fork");

	struct allocation *first = sandbox_table_find(table, children->items[0]);
	text_copy(first->awaited_snapshot, snapshot_id);
	if (disk_claim_book(&first->snapshot_room, reserve_mib, snapshot_mib, err) < 0)
		return -1;
	for (size_t i = 0; i < children->count; i++) {
		struct allocation *child = sandbox_table_find(table, children->items[i]);
		if (disk_claim_book(&child->machine.room, reserve_mib, child_mib, err) < 0)
			return -1;
	}
	return 0;
}

/* The claim is empty unless the snapshot is for a fork. */
static struct disk_claim take_booked_room(struct sandbox_table *table, const char *snapshot_id)
{
	FOREACH_ALLOCATION(child, table) {
		if (!text_equal(child->awaited_snapshot, snapshot_id))
			continue;
		struct disk_claim room = child->snapshot_room;
		child->snapshot_room = (struct disk_claim){ 0 };
		return room;
	}
	return (struct disk_claim){ 0 };
}

/* An earlier try that a crash of the daemon cut short may have left the machine paused. */
static void resume_if_left_paused(struct machine *machine)
{
	if (!machine->instance || machine_is_running(machine) || machine->is_held)
		return;
	struct error err;
	if (machine_run_on(machine, &err) < 0)
		log_warning("%s: %s", machine->id, err.text);
}

static int capture_and_publish(struct machine *machine, struct capture *capture,
			       const char *snapshot_id, struct error *err)
{
	if (manifest_load(machine->files.folder, &machine->files.manifest, err) < 0)
		return -1;
	if (machine_capture(machine, capture, err) < 0)
		return -1;
	if (snapshot_files_publish(snapshot_id, err) < 0)
		return -1;
	struct machine_files from_snapshot = machine->files;
	struct machine_files snapshot = snapshot_files(snapshot_id);
	from_snapshot.source_folder = snapshot.folder;
	return files_offload(files_share_sums, &from_snapshot, err);
}

static int take_snapshot(struct machine *machine, struct capture *capture, const char *snapshot_id,
			 struct error *err)
{
	capture->draft = snapshot_draft_files(snapshot_id);
	capture->draft.source_folder = machine->files.folder;
	if (capture_and_publish(machine, capture, snapshot_id, err) == 0)
		return 0;
	struct error also;
	if (files_offload(files_remove, &capture->draft, &also) < 0)
		log_error("%s: %s", machine->id, also.text);
	return -1;
}

int local_snapshot(struct sandbox_table *table, const char *id, const struct snapshot_order *order,
		   struct snapshot_report *report, struct error *err)
{
	*report = (struct snapshot_report){ 0 };
	scoped(capture) capture = {
		.order = order,
		.with_memory = order->with_memory,
		.room = take_booked_room(table, order->id),
	};
	struct machine unallocated;
	struct machine *machine = sandbox_table_machine(table, id, &unallocated);
	if (order->was_running)
		resume_if_left_paused(machine);

	struct machine_files snapshot = snapshot_files(order->id);
	bool is_taken = files_have(&snapshot, MANIFEST_FILE);
	if (!is_taken && take_snapshot(machine, &capture, order->id, err) < 0)
		return -1;
	report->paused_ms = capture.paused_ms;
	report->has_memory = files_have(&snapshot, VM_STATE);
	report->size_bytes = files_bytes(&snapshot, VM_DISK) + files_bytes(&snapshot, VM_MEMORY) +
			     files_bytes(&snapshot, VM_STATE);
	return 0;
}

static int stage(const struct machine_files *files, struct error *err)
{
	if (files_clone(files, err) < 0)
		return -1;
	if (recording_clone(files, &(struct recording_sizes){ UINT64_MAX, UINT64_MAX }, err) < 0)
		return -1;
	if (files_require_identity(files, err) < 0)
		return -1;
	return files_sync(files, err);
}

/* The sandbox's folder stays whole until the staged one takes its place, in one step. */
static int stage_and_swap(struct sandbox_table *table, const char *id,
			  const struct machine_files *staged, struct error *err)
{
	struct disk_claim room = { 0 };
	if (host_clone(table->host, stage, staged, &room, err) < 0)
		return -1;
	if (local_halt(table, id, err) < 0)
		return -1;
	if (folder_swap_in(staged->folder, files_of(id).folder) < 0)
		return error_sys(err, "put the snapshot in place");
	sandbox_table_forget_given_up(table, id);
	return 0;
}

static void remove_staged(void *arg)
{
	auto_free struct machine_files *staged = arg;
	struct error err;
	if (files_offload(files_remove, staged, &err) < 0)
		log_warning("%s", err.text);
}

/* Freeing a folder takes as long as it is large, which a rollback need not wait for. The next start
 * of the daemon removes one that is left. */
static void remove_staged_soon(const struct machine_files *staged)
{
	struct machine_files *copy = xzalloc(sizeof(*copy));
	text_copy(copy->folder, staged->folder);
	struct error ignored;
	if (fiber_spawn(remove_staged, copy, &ignored) < 0)
		remove_staged(copy);
}

static int sync_machines(void *unused, struct error *err)
{
	return file_sync(AT_FDCWD, MACHINES, err);
}

int local_roll_back(struct sandbox_table *table, const char *id, const char *snapshot_id,
		    struct error *err)
{
	struct machine_files snapshot;
	if (snapshot_files_open(snapshot_id, true, &snapshot, err) < 0)
		return -1;
	bool has_memory = files_have(&snapshot, VM_STATE);
	if (has_memory && machine_check_cpu(&snapshot.manifest, err) < 0)
		return -1;

	struct machine_files staged = files_of(id_new("staged-").text);
	staged.source_folder = snapshot.folder;
	int result = stage_and_swap(table, id, &staged, err);
	if (result == 0)
		result = fiber_offload(sync_machines, NULL, err);
	remove_staged_soon(&staged); /* which after a swap holds the old files */
	return result;
}

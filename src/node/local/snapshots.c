/* The local node's snapshots. Each is the folder of a suspended or stopped machine that never runs:
 * it is built among the machines, where a crash leaves nothing for good, and then moved. */
#include <fcntl.h>
#include <stdio.h>

#include "base/log.h"
#include "node/local/local_private.h"

struct machine_files snapshot_files(const char *id)
{
	struct machine_files files = { 0 };
	text_print(files.folder, SNAPSHOTS "/%s", id);
	return files;
}

int snapshot_open(const char *id, bool verify, struct machine_files *files, struct error *err)
{
	*files = snapshot_files(id);
	if (manifest_load(files->folder, &files->manifest, err) == 0) {
		if (!verify || fiber_offload(files_verify, files, err) == 0)
			return 0;
	} else if (err->kind == ERR_INTERNAL) {
		error_set(err, ERR_PRECONDITION,
			  "its file '" MANIFEST_FILE "' is damaged or missing");
	}
	return error_wrap(err, "snapshot %s", id);
}

static int publish(void *draft, struct error *err)
{
	const struct machine_files *files = draft;
	struct machine_files final = snapshot_files(strchr(files->folder, '+') + 1);
	if (rename(files->folder, final.folder) < 0)
		return error_sys(err, "store %s", final.folder);
	return file_sync(AT_FDCWD, SNAPSHOTS, err);
}

int local_reserve_fork(struct node *node, const char *id, const char *snapshot_id,
		       const struct strings *children, struct error *err)
{
	struct local_node *local = local_of(node);
	const struct resident *resident = resident_find(local, id);
	struct machine parent = resident ? resident->machine : machine_of(&local->host, id);
	uint64_t reserve_mib = local->capacity.disk_reserve_mib;
	uint64_t snapshot_mib = machine_capture_mib(&parent, true);
	uint64_t child_mib = host_clone_mib(&local->host, &parent.files);
	if (disk_check(reserve_mib, snapshot_mib + children->count * child_mib, err) < 0)
		return error_wrap(err, "no room for the fork");

	struct resident *first = resident_find(local, children->items[0]);
	text_copy(first->awaited_snapshot, snapshot_id);
	if (disk_claim_book(&first->snapshot_room, reserve_mib, snapshot_mib, err) < 0)
		return -1;
	for (size_t i = 0; i < children->count; i++) {
		struct resident *child = resident_find(local, children->items[i]);
		if (disk_claim_book(&child->machine.room, reserve_mib, child_mib, err) < 0)
			return -1;
	}
	return 0;
}

static struct disk_claim take_booked_room(struct local_node *local, const char *snapshot_id)
{
	for (struct resident *child = local->residents; child; child = child->hh.next) {
		if (!text_equal(child->awaited_snapshot, snapshot_id))
			continue;
		struct disk_claim room = child->snapshot_room;
		child->snapshot_room = (struct disk_claim){ 0 };
		return room;
	}
	return (struct disk_claim){ 0 };
}

static int take_snapshot(struct machine *machine, struct capture *capture, struct error *err)
{
	capture->draft.source_folder = machine->files.folder;
	if (manifest_load(machine->files.folder, &machine->files.manifest, err) < 0 ||
	    machine_capture(machine, capture, err) < 0 ||
	    fiber_offload(files_seal, &capture->draft, err) < 0)
		return -1;
	return fiber_offload(publish, &capture->draft, err);
}

static void capture_clear(struct capture *capture)
{
	disk_claim_clear(&capture->room);
}

int local_snapshot(struct node *node, const char *id, const struct snapshot_order *order,
		   struct snapshot_report *report, struct error *err)
{
	struct resident *resident = resident_find(local_of(node), id);
	struct machine on_disk = machine_of(&local_of(node)->host, id),
		       *machine = resident ? &resident->machine : &on_disk;
	struct machine_files final = snapshot_files(order->id);
	scoped(capture) capture = {
		.draft = files_of(path_of("draft+%s", order->id).text),
		.with_memory = order->with_memory,
		.room = take_booked_room(local_of(node), order->id),
	};
	struct error also;
	*report = (struct snapshot_report){ 0 };

	/* A try that a crash cut short may have left it paused. */
	if (order->was_running && machine->instance && !machine->accepting && !machine->is_held &&
	    machine_run_on(machine, &also) < 0)
		log_warning("%s: %s", id, also.text);
	if (!files_have(&final, MANIFEST_FILE) && take_snapshot(machine, &capture, err) < 0) {
		if (fiber_offload(files_remove, &capture.draft, &also) < 0)
			log_error("%s: %s", id, also.text);
		return -1;
	}
	report->paused_ms = capture.paused_ms;
	report->has_memory = files_have(&final, VM_STATE);
	report->size_bytes = files_bytes(&final, VM_DISK) + files_bytes(&final, VM_MEMORY) +
			     files_bytes(&final, VM_STATE);
	return 0;
}

static int stage(void *files, struct error *err)
{
	if (files_clone(files, err) < 0 || files_mark_stranger(files, err) < 0)
		return -1;
	return files_sync(files, err);
}

/* The old folder stays whole until the new one takes its place, in one step. */
int local_roll_back(struct node *node, const char *id, const char *snapshot_id, struct error *err)
{
	struct local_node *local = local_of(node);
	struct machine_files snapshot, staged = files_of(id_new("staged-").text),
				       own = files_of(id);
	if (snapshot_open(snapshot_id, true, &snapshot, err) < 0 ||
	    (files_have(&snapshot, VM_STATE) && machine_check_cpu(&snapshot.manifest, err) < 0))
		return -1;

	staged.source_folder = snapshot.folder;
	int result = host_clone(&local->host, stage, &staged, &(struct disk_claim){ 0 }, err);
	if (result == 0)
		result = local_halt(local, id, err);
	if (result == 0 && renameat2(AT_FDCWD, staged.folder, AT_FDCWD, own.folder,
				     file_exists(AT_FDCWD, own.folder) ? RENAME_EXCHANGE : 0) < 0)
		result = error_sys(err, "put the snapshot in place");
	if (result == 0)
		json_object_del(local->given_up, id);
	struct error also;
	if (fiber_offload(files_remove, &staged, result < 0 ? &also : err) < 0)
		return -1;
	return result;
}

static int remove_snapshot(void *files, struct error *err)
{
	const char *folder = ((struct machine_files *)files)->folder;
	if (tree_remove(AT_FDCWD, folder, err) < 0)
		return -1;
	return file_sync(AT_FDCWD, SNAPSHOTS, err);
}

int local_drop_snapshot(struct node *node, const char *snapshot_id, struct error *err)
{
	struct machine_files files = snapshot_files(snapshot_id);
	return fiber_offload(remove_snapshot, &files, err);
}

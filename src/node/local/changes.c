/* The local node's lifecycle calls: which step of a machine each one is, and who holds capacity. */
#include <stdio.h>

#include "base/alloc.h"
#include "base/log.h"
#include "node/local/local_private.h"

struct resident *resident_find(struct local_node *local, const char *id)
{
	struct resident *resident;
	HASH_FIND_STR(local->residents, id, resident);
	return resident;
}

struct instance *resident_instance(struct local_node *local, const char *id)
{
	struct resident *resident = resident_find(local, id);
	return resident ? resident->machine.instance : NULL;
}

static uint64_t cost_of(const struct machine *machine)
{
	return capacity_cost_mib(machine->files.manifest.platform.driver,
				 &machine->files.manifest.size);
}

struct resident *resident_add(struct local_node *local, const struct machine *machine)
{
	struct resident *resident = xzalloc(sizeof(*resident));
	*resident = (struct resident){ .machine = *machine, .memory_mib = cost_of(machine) };
	HASH_ADD_STR(local->residents, machine.id, resident);
	local->capacity.sandboxes++;
	local->capacity.promised_mib += resident->memory_mib;
	return resident;
}

struct resident *resident_admit(struct local_node *local, const struct machine *machine,
				struct error *err)
{
	if (capacity_check(&local->capacity, cost_of(machine), err) < 0)
		return NULL;
	return resident_add(local, machine);
}

static void dismiss_unless_running(struct local_node *local, const char *id)
{
	struct resident *resident = resident_find(local, id);
	if (!resident || resident->machine.instance)
		return;
	local->capacity.sandboxes--;
	local->capacity.promised_mib -= resident->memory_mib;
	disk_claim_clear(&resident->machine.room);
	disk_claim_clear(&resident->snapshot_room);
	HASH_DEL(local->residents, resident);
	free(resident);
}

/* What the host gets back from a sandbox is a guess: at most what that was promised. */
bool local_make_room(struct node *node, const struct vm_size *size, const struct strings *leaving)
{
	struct local_node *local = local_of(node);
	uint64_t cost_mib = capacity_cost_mib(local->platform.driver, size), freed_mib = 0;
	if (cost_mib > local->capacity.memory_mib)
		return false;
	while (capacity_available_memory_mib() < cost_mib && pool_give_up_one(&local->pool))
		continue;
	for (size_t i = 0; i < leaving->count; i++) {
		const struct resident *resident = resident_find(local, leaving->items[i]);
		freed_mib += resident ? resident->memory_mib : 0;
	}
	return local->capacity.promised_mib + cost_mib <= local->capacity.memory_mib + freed_mib &&
	       cost_mib <= capacity_available_memory_mib() + freed_mib;
}

int local_reserve(struct node *node, const char *id, const struct vm_size *size, struct error *err)
{
	struct local_node *local = local_of(node);
	struct machine machine = machine_of(&local->host, id);
	machine.files.manifest = (struct manifest){ .platform = local->platform, .size = *size };
	if (!resident_find(local, id) && !resident_admit(local, &machine, err))
		return -1;
	return 0;
}

/* The caller may be a build that has been cancelled, whose plain waits return at once. */
void local_await_platform(struct local_node *local)
{
	while (!local->ready)
		waitq_wait_regardless(&local->became_ready);
}

static int create_from_snapshot(struct local_node *local, struct machine *machine,
				const struct node_source *source, struct error *err)
{
	struct machine_files snapshot;
	if (snapshot_open(source->snapshot, !source->is_fresh, &snapshot, err) < 0)
		return -1;
	if (files_have(&snapshot, VM_STATE)) {
		machine->files.manifest = snapshot.manifest;
		if (machine_check_cpu(&snapshot.manifest, err) < 0)
			return error_wrap(err, "snapshot %s", source->snapshot);
		return machine_clone(machine, snapshot.folder, false, err);
	}
	machine->files.source_folder = snapshot.folder;
	if (host_clone(&local->host, files_clone_disk, &machine->files, &machine->room, err) < 0 ||
	    fiber_offload(files_sync, &machine->files, err) < 0)
		return -1;
	return machine_boot(machine, err);
}

/* One that has gone bad on its shelf costs only the time of a plain create. */
static bool hand_over_spare(struct resident *resident, const struct node_source *source)
{
	struct error err;
	if (!resident->is_spare)
		return false;
	resident->is_spare = false;
	pool_unmark(resident->machine.id);
	if (machine_hand_over(&resident->machine, !source->snapshot, &err) == 0)
		return true;
	log_warning("%s: its spare is of no use: %s", resident->machine.id, err.text);
	return false;
}

/* No command has run in a sandbox whose create is unfinished, so a second try starts afresh. */
static int create(struct local_node *local, const char *id, const struct node_source *source,
		  struct error *err)
{
	if (local_reserve(&local->node, id, &source->size, err) < 0)
		return -1;
	local_await_platform(local);
	disk_claim_clear(&resident_find(local, id)->snapshot_room);
	if (hand_over_spare(resident_find(local, id), source))
		return 0;
	struct machine *machine = &resident_find(local, id)->machine;
	machine->files.manifest =
		(struct manifest){ .platform = local->platform, .size = source->size };
	text_copy(machine->files.manifest.image.hex, source->image);
	if (machine->instance && machine_halt(machine, err) < 0)
		return -1;
	if (source->snapshot)
		return create_from_snapshot(local, machine, source, err);
	return template_cache_clone(&local->templates, machine, true, err);
}

int local_halt(struct local_node *local, const char *id, struct error *err)
{
	struct resident *resident = resident_find(local, id);
	struct machine on_disk = machine_of(&local->host, id);
	int result = machine_halt(resident ? &resident->machine : &on_disk, err);
	dismiss_unless_running(local, id);
	return result;
}

int local_create(struct node *node, const char *id, const struct node_source *source,
		 struct error *err)
{
	if (create(local_of(node), id, source, err) == 0)
		return 0;
	struct error also;
	if (local_change(node, id, NODE_DESTROY, &also) < 0)
		log_error("%s: %s", id, also.text);
	return -1;
}

/* A sandbox that comes back needs capacity again. */
static struct machine *make_resident(struct local_node *local, struct machine *machine,
				     struct error *err)
{
	if (resident_find(local, machine->id))
		return machine;
	if (manifest_load(machine->files.folder, &machine->files.manifest, err) < 0)
		return NULL;
	struct resident *resident = resident_admit(local, machine, err);
	return resident ? &resident->machine : NULL;
}

/* A boot pins nothing but the image under the disk, so it takes the node's platform of today. */
static int start(struct local_node *local, struct machine *machine, struct error *err)
{
	local_await_platform(local);
	machine = make_resident(local, machine, err);
	if (!machine || machine_halt(machine, err) < 0)
		return -1;
	machine->files.manifest.platform = local->platform;
	return machine_boot(machine, err);
}

/* A machine that is held has to run once more for this. */
static int flush_before_stop(struct machine *machine, struct error *err)
{
	if (machine->is_held && machine_wake(machine, err) < 0)
		return -1;
	return machine_flush_disk(machine, err);
}

static int stop(struct machine *machine, bool flush, struct error *err)
{
	if (flush && flush_before_stop(machine, err) < 0)
		return error_wrap(err, "still running (a kill would lose what is not flushed)");
	if (machine_halt(machine, err) < 0 || fiber_offload(files_sync, &machine->files, err) < 0)
		return -1;
	return fiber_offload(files_drop_memory, &machine->files, err);
}

/* The memory that a crashed guest once started from is spent. Of a folder that is in doubt,
 * everything stays. */
static int clear_up(struct machine *machine, enum node_state state, struct error *err)
{
	if (!machine->instance)
		return 0;
	if (machine_halt(machine, err) < 0)
		return -1;
	if (state == NODE_CRASHED && files_check(&machine->files, err) == 0 &&
	    stop(machine, false, err) < 0)
		log_warning("%s: %s", machine->id, err->text);
	return 0;
}

static int set_aside(struct machine *machine, enum node_state state, struct error *err)
{
	if (state == NODE_ABSENT || pool_has_marked(machine->id))
		return machine_destroy(machine, err);
	if (machine_flush_disk(machine, err) < 0)
		log_warning("%s: %s", machine->id, err->text);
	if (machine_halt(machine, err) < 0 || folder_ensure(AT_FDCWD, UNCLAIMED, 0700, err) < 0)
		return -1;
	struct path place = path_of(UNCLAIMED "/%s", machine->id);
	if (rename(machine->files.folder, place.text) < 0)
		return error_sys(err, "move it to %s", place.text);
	log_warning("%s: nobody has deleted it, so its files are kept in %s", machine->id,
		    place.text);
	return 0;
}

static int apply(struct local_node *local, struct machine *machine, enum node_change change,
		 struct error *err)
{
	enum node_state state = local_state_of(local, machine, err);
	bool in_memory = state == NODE_RUNNING || state == NODE_PAUSED;
	if (change == NODE_DESTROY)
		return machine_destroy(machine, err);
	if (change == NODE_CLEAR_UP)
		return clear_up(machine, state, err);
	if (change == NODE_SET_ASIDE)
		return set_aside(machine, state, err);
	if (state == NODE_ABSENT || state == NODE_DAMAGED)
		return -1;
	if (change == NODE_STOP || change == NODE_KILL)
		return stop(machine, change == NODE_STOP && in_memory, err);
	if (change == NODE_START && state != NODE_SUSPENDED)
		return start(local, machine, err);
	if (change == NODE_PAUSE && in_memory)
		return machine_pause(machine, err);
	if (change == NODE_HOLD && in_memory)
		return machine_hold(machine, err);
	if (change == NODE_SUSPEND && in_memory)
		return machine_suspend(machine, err);
	if (change == NODE_SUSPEND && state == NODE_SUSPENDED)
		return machine_halt(machine, err);
	/* A start finds memory if the sandbox failed for files that have since been put back. */
	if ((change == NODE_WAKE || change == NODE_START) &&
	    (in_memory || state == NODE_SUSPENDED)) {
		machine = make_resident(local, machine, err);
		if (!machine)
			return -1;
		return machine_wake(machine, err);
	}
	if (change == NODE_WAKE && state == NODE_STOPPED)
		return error_set(err, ERR_PRECONDITION,
				 "the snapshot of %s: its file '" VM_STATE
				 "' is missing; start it to boot from its disk",
				 machine->id);
	return error_set(err, ERR_CONFLICT, "the sandbox's machine is not in a state for that");
}

int local_change(struct node *node, const char *id, enum node_change change, struct error *err)
{
	struct local_node *local = local_of(node);
	struct resident *resident = resident_find(local, id);
	struct machine on_disk = machine_of(&local->host, id);
	int result = apply(local, resident ? &resident->machine : &on_disk, change, err);
	if (result == 0 && (change == NODE_DESTROY || change == NODE_SET_ASIDE))
		pool_unmark(id);
	if (result == 0 && change != NODE_CLEAR_UP)
		json_object_del(local->given_up, id);
	dismiss_unless_running(local, id);
	return result;
}

#include "node/local/changes.h"

#include "base/log.h"
#include "node/local/states.h"
#include "node/machine/save.h"
#include "node/storage/spare_marks.h"

static bool is_in_memory(enum node_state state)
{
	return state == NODE_RUNNING || state == NODE_PAUSED;
}

static int refuse(struct error *err)
{
	return error_set(err, ERR_CONFLICT, "the sandbox's machine is not in a state for that");
}

/* A sandbox that comes back into memory needs capacity again. Returns its allocation's machine. */
static struct machine *allocate(struct sandbox_table *table, struct machine *machine,
				struct error *err)
{
	if (sandbox_table_find(table, machine->id))
		return machine;
	if (manifest_load(machine->files.folder, &machine->files.manifest, err) < 0)
		return NULL;
	struct allocation *allocation = sandbox_table_admit(table, machine, err);
	return allocation ? &allocation->machine : NULL;
}

static int wake(struct sandbox_table *table, struct machine *machine, enum node_state state,
		struct error *err)
{
	if (state == NODE_STOPPED)
		return error_set(err, ERR_PRECONDITION,
				 "the snapshot of %s: its file '" VM_STATE
				 "' is missing; start it to boot from its disk",
				 machine->id);
	if (!is_in_memory(state) && state != NODE_SUSPENDED)
		return refuse(err);
	machine = allocate(table, machine, err);
	if (!machine)
		return -1;
	return machine_wake(machine, err);
}

static int start(struct sandbox_table *table, struct machine *machine, enum node_state state,
		 struct error *err)
{
	/* A start finds saved memory if the sandbox failed for files that have since been put back.
	 */
	if (state == NODE_SUSPENDED)
		return wake(table, machine, state, err);

	host_await_platform(table->host);
	machine = allocate(table, machine, err);
	if (!machine)
		return -1;
	if (machine_halt(machine, err) < 0)
		return -1;
	/* A boot depends only on the image under the disk, so it takes the node's present platform.
	 */
	machine->files.manifest.platform = table->host->platform;
	return machine_boot(machine, err);
}

static int suspend(struct machine *machine, enum node_state state, struct error *err)
{
	if (is_in_memory(state))
		return machine_suspend(machine, err);
	/* An earlier try has saved the memory, but may have left its VMM. */
	if (state == NODE_SUSPENDED)
		return machine_halt(machine, err);
	return refuse(err);
}

static int power_off(struct machine *machine, struct error *err)
{
	if (machine_halt_for_good(machine, err) < 0)
		return -1;
	if (files_offload(files_sync, &machine->files, err) < 0)
		return -1;
	return files_offload(files_drop_memory, &machine->files, err);
}

static int flush_before_stop(struct machine *machine, struct error *err)
{
	/* A machine that is held has not flushed its disk, and has to run once more for that. */
	if (machine->is_held && machine_wake(machine, err) < 0)
		return -1;
	if (machine_is_running(machine) && volume_links_flush(&machine->instance->volumes, err) < 0)
		return -1;
	return machine_flush_disk(machine, err);
}

static int stop(struct machine *machine, enum node_state state, struct error *err)
{
	if (is_in_memory(state) && flush_before_stop(machine, err) < 0)
		return error_wrap(err, "still running (a kill would lose what is not flushed)");
	return power_off(machine, err);
}

static int clear_up(struct machine *machine, enum node_state state, struct error *err)
{
	if (!machine->instance)
		return 0;
	if (machine_halt(machine, err) < 0)
		return -1;
	/* The memory that a crashed guest once started from is of no more use. From a folder that
	 * is damaged, nothing is removed. */
	if (state != NODE_CRASHED || files_check(&machine->files, err) < 0)
		return 0;
	if (power_off(machine, err) < 0)
		log_warning("%s: %s", machine->id, err->text);
	return 0;
}

static int set_aside(struct machine *machine, enum node_state state, struct error *err)
{
	if (state == NODE_ABSENT || spare_is_marked(machine->id))
		return machine_destroy(machine, err);
	machine_try_flush_disk(machine);
	if (machine_halt_for_good(machine, err) < 0)
		return -1;
	if (files_set_aside(&machine->files, machine->id, err) < 0)
		return -1;
	log_warning("%s: nobody has deleted it, so its files are kept in " UNCLAIMED "/%s",
		    machine->id, machine->id);
	return 0;
}

static bool needs_sound_files(enum node_change change)
{
	return change != NODE_DESTROY && change != NODE_CLEAR_UP && change != NODE_SET_ASIDE;
}

static int apply(struct sandbox_table *table, struct machine *machine, enum node_change change,
		 struct error *err)
{
	enum node_state state = local_state_of(table, machine, err);
	if (needs_sound_files(change) && (state == NODE_ABSENT || state == NODE_DAMAGED))
		return -1; /* the cause is in `err` */

	switch (change) {
	case NODE_PAUSE:
		if (!is_in_memory(state))
			return refuse(err);
		return machine_pause(machine, err);
	case NODE_HOLD:
		if (!is_in_memory(state))
			return refuse(err);
		return machine_hold(machine, err);
	case NODE_WAKE:
		return wake(table, machine, state, err);
	case NODE_SUSPEND:
		return suspend(machine, state, err);
	case NODE_STOP:
		return stop(machine, state, err);
	case NODE_KILL:
		return power_off(machine, err);
	case NODE_START:
		return start(table, machine, state, err);
	case NODE_DESTROY:
		return machine_destroy(machine, err);
	case NODE_CLEAR_UP:
		return clear_up(machine, state, err);
	case NODE_SET_ASIDE:
		return set_aside(machine, state, err);
	}
	return refuse(err);
}

int local_change(struct sandbox_table *table, const char *id, enum node_change change,
		 struct error *err)
{
	struct machine unallocated;
	struct machine *machine = sandbox_table_machine(table, id, &unallocated);
	int result = apply(table, machine, change, err);
	if (result == 0 && (change == NODE_DESTROY || change == NODE_SET_ASIDE))
		spare_unmark(id);
	if (result == 0 && change != NODE_CLEAR_UP)
		sandbox_table_forget_given_up(table, id);
	sandbox_table_release_if_idle(table, id);
	return result;
}

int local_halt(struct sandbox_table *table, const char *id, struct error *err)
{
	struct machine unallocated;
	struct machine *machine = sandbox_table_machine(table, id, &unallocated);
	int result = machine_halt_for_good(machine, err);
	sandbox_table_release_if_idle(table, id);
	return result;
}

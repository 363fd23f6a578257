#include "node/local/takeover.h"

#include "base/log.h"
#include "node/local/damage_watch.h"
#include "node/pool/pool.h"
#include "node/storage/extents.h"
#include "node/storage/snapshot_files.h"
#include "node/storage/template_files.h"

#define AGENT_SOUGHT_FOR SECONDS(2)
#define FLUSH_TIMEOUT SECONDS(30)

static int create_folders(struct error *err)
{
	static const char *const folders[] = { MACHINES, TEMPLATES, SNAPSHOTS };
	FOREACH(folder, folders)
		if (folder_ensure(AT_FDCWD, *folder, 0700, err) < 0)
			return -1;
	return 0;
}

static int destroy_temporary(struct host *host, const struct strings *ids, struct error *err)
{
	for (size_t i = 0; i < ids->count; i++) {
		if (!machine_id_is_temporary(ids->items[i]))
			continue;
		struct machine machine = machine_of(host, ids->items[i]);
		if (machine_destroy(&machine, err) < 0)
			return -1;
	}
	return 0;
}

/* A temporary machine may have been left with a cell, a folder, or both. */
static int remove_unfinished(struct host *host, const struct strings *cells, struct error *err)
{
	if (destroy_temporary(host, cells, err) < 0)
		return -1;
	scoped(strings) folders = { 0 };
	if (folder_list(AT_FDCWD, MACHINES, &folders, err) < 0)
		return -1;
	return destroy_temporary(host, &folders, err);
}

static int flush_through(struct vm *vm, struct error *err)
{
	struct stream *stream = vm->driver->connect_agent(vm, deadline_in(AGENT_SOUGHT_FOR), err);
	if (!stream)
		return -1;
	int64_t deadline = deadline_in(FLUSH_TIMEOUT);
	struct agent *agent = agent_connect(stream, deadline, err);
	if (!agent)
		return -1;
	scoped(agent_call) call = { .type = AGENT_SYNC };
	int result = agent_ask(agent, &call, deadline, err);
	agent_close(agent);
	return result;
}

/* Without a manifest the VMM is unknown, so each driver's way to the agent is tried. */
static int flush_unknown_guest(struct machine *machine, struct error *err)
{
	auto_fd int pidfd = -1, run_dir = -1;
	if (cells_open(machine->host->cells, machine->id, &pidfd, &run_dir, err) < 0)
		return -1;
	for (const struct vmm_driver *const *driver = vmm_drivers; *driver; driver++) {
		struct vm vm = { .driver = *driver, .run_dir = run_dir, .pidfd = pidfd };
		if (flush_through(&vm, err) == 0)
			return 0;
	}
	return -1;
}

/* Ends a guest that cannot be taken over. If it ran on, nobody could change its policy. */
static void give_up(struct sandbox_table *table, struct machine *machine, const struct error *why)
{
	log_error("take over %s: %s; ending it, and keeping its files", machine->id, why->text);
	sandbox_table_note_given_up(table, machine->id, why->text);
	struct error err;
	if (!machine->instance && flush_unknown_guest(machine, &err) < 0)
		log_warning("%s: flush the disk: %s", machine->id, err.text);
	if (machine_halt(machine, &err) < 0)
		log_error("%s: %s", machine->id, err.text);
}

static void adopt(struct sandbox_table *table, const char *id)
{
	struct machine machine = machine_of(table->host, id);
	struct error err;
	if (machine_adopt(&machine, &err) < 0)
		give_up(table, &machine, &err);
	if (machine.instance)
		sandbox_table_add(table, &machine);
}

int local_take_over(struct sandbox_table *table, const struct local_options *options,
		    struct error *err)
{
	struct host *host = table->host;
	extents_set_lister(cells_list_extents, host->cells);
	if (create_folders(err) < 0)
		return -1;
	if (pool_recover(host, options->is_recorded, options->context, err) < 0)
		return -1;
	scoped(strings) cells = { 0 };
	if (cells_list(host->cells, &cells, err) < 0)
		return -1;
	if (remove_unfinished(host, &cells, err) < 0)
		return -1;
	for (size_t i = 0; i < cells.count; i++)
		if (id_valid(cells.items[i], SANDBOX_PREFIX))
			adopt(table, cells.items[i]);
	return damage_watch_start(table, err);
}

/* Takes over what an earlier daemon left: sandboxes run on, and what was half made is removed. */
#include "base/log.h"
#include "node/local/local_private.h"

#define AGENT_SOUGHT_FOR SECONDS(2)
#define FLUSH_TIMEOUT SECONDS(30)

/* Only names that we give: anything else among the machines is the operator's. */
static bool is_scaffolding(const char *name)
{
	static const char *const prefixes[] = {
		"discard-", "draft+", "draft-", "imager-", "staged-", "template-", "trial-",
	};
	FOREACH(prefix, prefixes)
		if (text_after(name, *prefix))
			return true;
	return false;
}

static int remove_scaffolding(struct local_node *local, const struct strings *names,
			      struct error *err)
{
	for (size_t i = 0; i < names->count; i++) {
		struct machine machine = machine_of(&local->host, names->items[i]);
		if (is_scaffolding(names->items[i]) && machine_destroy(&machine, err) < 0)
			return -1;
	}
	return 0;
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

/* Without a manifest its VMM is unknown, so each one's way to the agent is tried. */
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

/* A guest that ran on would keep its last policy, beyond anybody's reach. */
static void give_up(struct local_node *local, struct machine *machine, const struct error *why)
{
	struct error err;
	log_error("take over %s: %s; ending it, and keeping its files", machine->id, why->text);
	json_object_set_new(local->given_up, machine->id, json_string(why->text));
	if (!machine->instance && flush_unknown_guest(machine, &err) < 0)
		log_warning("%s: flush the disk: %s", machine->id, err.text);
	if (machine_halt(machine, &err) < 0)
		log_error("%s: %s", machine->id, err.text);
}

static void adopt(struct local_node *local, const char *id)
{
	struct machine machine = machine_of(&local->host, id);
	struct error err;
	if (machine_adopt(&machine, &err) < 0)
		give_up(local, &machine, &err);
	if (machine.instance)
		resident_add(local, &machine);
}

int local_take_over(struct local_node *local, const struct local_options *options,
		    struct error *err)
{
	scoped(strings) cells = { 0 }, folders = { 0 };
	local->given_up = json_object();
	if (folder_ensure(AT_FDCWD, MACHINES, 0700, err) < 0 ||
	    folder_ensure(AT_FDCWD, TEMPLATES, 0700, err) < 0 ||
	    folder_ensure(AT_FDCWD, SNAPSHOTS, 0700, err) < 0 ||
	    pool_recover(&local->host, options->is_recorded, options->context, err) < 0 ||
	    cells_list(local->host.cells, &cells, err) < 0 ||
	    remove_scaffolding(local, &cells, err) < 0 ||
	    folder_list(AT_FDCWD, MACHINES, &folders, err) < 0 ||
	    remove_scaffolding(local, &folders, err) < 0)
		return -1;
	for (size_t i = 0; i < cells.count; i++)
		if (id_valid(cells.items[i], SANDBOX_PREFIX))
			adopt(local, cells.items[i]);
	return 0;
}

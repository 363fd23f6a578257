#include "node/machine/warming.h"

#include "node/guest/shares.h"

#define TEMPLATE_COMMAND_TIMEOUT SECONDS(10)
#define SPARE_COMMAND_TIMEOUT SECONDS(2)
#define ANSWER_TIMEOUT SECONDS(40)
#define READS_MAX 16
#define SPARE_ROUNDS 2

#define SHELL STRINGS("sh", "-c", "echo warm")
/* The kernel loads its module for FUSE, which would otherwise delay the first mount. */
#define LOAD_FUSE STRINGS("sh", "-c", ": </dev/fuse")
/* With these flags, Python writes no file and runs none of the site's code. */
#define PYTHON STRINGS("python3", "-BIS", "-c", "pass")

struct command {
	struct guest_link *guest;
	struct id id;
	int64_t deadline; /* for all of the agent's answers */
};

static struct agent_call call_about(enum agent_message type, const struct command *command)
{
	struct agent_call call = { .type = type };
	field_put_text(&call.request, AF_ID, command->id.text);
	return call;
}

static int ask(const struct command *command, struct agent_call *call, struct error *err)
{
	return guest_link_ask(command->guest, call, command->deadline, err);
}

static int await_end(const struct command *command, struct error *err)
{
	for (uint64_t after = 0; after < READS_MAX; after++) {
		scoped(agent_call) read = call_about(AGENT_READ, command);
		field_put_u64(&read.request, AF_AFTER, after);
		if (ask(command, &read, err) < 0)
			return -1;
		if (field_get(buffer_bytes(&read.reply), AF_PROCESS).len)
			break;
	}
	return 0;
}

/* An image's program of that name may do anything, so whatever it has started is killed. */
static int clean_up(const struct command *command, struct error *err)
{
	scoped(agent_call) kill = call_about(AGENT_SIGNAL, command);
	field_put_u64(&kill.request, AF_WHOLE_TREE, true);
	if (ask(command, &kill, err) < 0)
		return -1;
	scoped(agent_call) detach = call_about(AGENT_DETACH, command);
	return ask(command, &detach, err);
}

static int run_command(struct machine *machine, const char *const *argv, int64_t timeout,
		       struct error *err)
{
	struct command command = {
		.guest = machine->instance->guest,
		.id = id_new("warm_"),
		.deadline = deadline_in(ANSWER_TIMEOUT),
	};
	scoped(agent_call) spawn = call_about(AGENT_SPAWN, &command);
	field_put_u64(&spawn.request, AF_TIMEOUT_MS, (uint64_t)timeout);
	for (; *argv; argv++)
		field_put_text(&spawn.request, AF_ARG, *argv);
	if (ask(&command, &spawn, err) < 0)
		return spawn.refused ? 0 : -1; /* an image need not have the program */
	if (await_end(&command, err) < 0)
		return -1;
	return clean_up(&command, err);
}

int warm_template(struct machine *machine, struct error *err)
{
	if (run_command(machine, SHELL, TEMPLATE_COMMAND_TIMEOUT, err) < 0)
		return -1;
	if (run_command(machine, LOAD_FUSE, TEMPLATE_COMMAND_TIMEOUT, err) < 0)
		return -1;
	return run_command(machine, PYTHON, TEMPLATE_COMMAND_TIMEOUT, err);
}

int warm_spare(struct machine *machine, struct error *err)
{
	for (int round = 0; round < SPARE_ROUNDS; round++) {
		if (machine->host->has_mounted_volumes &&
		    guest_rehearse_mount(machine->instance->guest, err) < 0)
			return -1;
		if (run_command(machine, SHELL, SPARE_COMMAND_TIMEOUT, err) < 0)
			return -1;
		if (machine_refresh(machine, err) < 0)
			return -1;
	}
	return 0;
}

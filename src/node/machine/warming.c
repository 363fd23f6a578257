#include "node/machine/warming.h"

#include "base/id.h"

#define TEMPLATES_PATIENCE SECONDS(10)
#define SPARES_PATIENCE SECONDS(2)
#define ANSWER_TIMEOUT SECONDS(40)
#define READS_MAX 16
#define SPARE_ROUNDS 2

#define SHELL STRINGS("sh", "-c", "echo warm")
/* It writes no file, and runs no site's code. */
#define PYTHON STRINGS("python3", "-BIS", "-c", "pass")

static int await_end(struct machine *machine, const char *id, int64_t deadline, struct error *err)
{
	for (uint64_t after = 0; after < READS_MAX; after++) {
		scoped(agent_call) read = { .type = AGENT_READ };
		field_put_text(&read.request, AF_ID, id);
		field_put_u64(&read.request, AF_AFTER, after);
		if (instance_ask(machine->instance, &read, deadline, err) < 0)
			return -1;
		if (field_get(buffer_bytes(&read.reply), AF_PROCESS).len)
			break;
	}
	return 0;
}

/* An image need not have the program, and its program of that name may do anything. */
static int run_trifle(struct machine *machine, const char *const *argv, int64_t patience,
		      struct error *err)
{
	struct id id = id_new("warm_");
	int64_t deadline = deadline_in(ANSWER_TIMEOUT);
	scoped(agent_call) spawn = { .type = AGENT_SPAWN }, kill = { .type = AGENT_SIGNAL },
			   detach = { .type = AGENT_DETACH };
	field_put_text(&spawn.request, AF_ID, id.text);
	field_put_u64(&spawn.request, AF_TIMEOUT_MS, (uint64_t)patience);
	for (; *argv; argv++)
		field_put_text(&spawn.request, AF_ARG, *argv);
	field_put_text(&kill.request, AF_ID, id.text);
	field_put_u64(&kill.request, AF_WHOLE_TREE, true);
	field_put_text(&detach.request, AF_ID, id.text);

	if (instance_ask(machine->instance, &spawn, deadline, err) < 0)
		return spawn.refused ? 0 : -1;
	if (await_end(machine, id.text, deadline, err) < 0 ||
	    instance_ask(machine->instance, &kill, deadline, err) < 0)
		return -1;
	return instance_ask(machine->instance, &detach, deadline, err);
}

int warm_template(struct machine *machine, struct error *err)
{
	if (run_trifle(machine, SHELL, TEMPLATES_PATIENCE, err) < 0)
		return -1;
	return run_trifle(machine, PYTHON, TEMPLATES_PATIENCE, err);
}

int warm_spare(struct machine *machine, struct error *err)
{
	for (int round = 0; round < SPARE_ROUNDS; round++)
		if (run_trifle(machine, SHELL, SPARES_PATIENCE, err) < 0 ||
		    machine_refresh(machine, err) < 0)
			return -1;
	return 0;
}

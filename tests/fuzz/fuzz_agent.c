/* All that a guest's agent says, from its greeting on. The first part picks what it is asked. */
#include "base/alloc.h"
#include "fuzz.h"
#include "node/local/local_private.h"

#define SANDBOX "sandbox"

static struct local_node local;
static const struct process_ref process = { SANDBOX, "process" };

REPLACED(instance_ask);
int fake_instance_ask(struct instance *instance, struct agent_call *call, int64_t deadline,
		      struct error *err)
{
	return agent_ask(instance->agent, call, deadline, err);
}

static void ensure_sound(const struct process_status *status)
{
	ENSURE(strnlen(status->id, ID_SIZE) < ID_SIZE && status->outcome <= OUTCOME_TIMED_OUT &&
	       status->code >= 0 && status->code <= 255 && status->ended_ms >= 0);
}

static int ask_to_spawn(struct error *err)
{
	scoped(process_spec) spec = { 0 };
	strings_add(&spec.argv, "true");
	return local_spawn(&local.node, process, &spec, &(uint32_t){ 0 }, err);
}

static int ask_to_read(struct error *err)
{
	scoped(process_output) output = { 0 };
	if (local_read(&local.node, process, 0, NEVER, &output, err) < 0)
		return -1;
	ENSURE(output.first && output.first + output.count <= CHUNK_NUMBER_MAX);
	for (size_t i = 0; i < output.count; i++)
		touch(output.chunks[i].data);
	if (output.ended)
		ensure_sound(&output.status);
	return 0;
}

static int ask_to_write(struct error *err)
{
	uint64_t written = 0;
	int result =
		local_write(&local.node, process,
			    &(struct process_input){ bytes_of_text("input"), -1 }, &written, err);
	ENSURE(written < INT64_MAX / 2);
	return result;
}

static int list(struct process_ref ref, struct error *err)
{
	scoped(process_list) found = { 0 };
	if (local_processes(&local.node, ref, &found, err) < 0)
		return -1;
	for (size_t i = 0; i < found.count; i++)
		ensure_sound(&found.items[i]);
	return 0;
}

static int ask_for_one(struct error *err)
{
	return list(process, err);
}

static int ask_for_all(struct error *err)
{
	return list((struct process_ref){ SANDBOX }, err);
}

static int ask_for_usage(struct error *err)
{
	auto_free struct usage_history *history = xzalloc(sizeof(*history));
	if (local_recall_usage(&local.node, SANDBOX, history, err) < 0)
		return -1;
	for (size_t i = 0; i < history->count; i++)
		ENSURE(history->samples[i].processor_share <= 10000);
	return 0;
}

void fuzz(struct bytes input)
{
	static int (*const questions[])(struct error *) = {
		ask_to_spawn, ask_to_read, ask_to_write, ask_for_one, ask_for_all, ask_for_usage,
	};
	struct error err;
	struct bytes choices = next_part(&input);
	scoped(peer) guest = { input };
	peer_stream(&guest);
	struct instance instance = { 1, .agent = agent_connect(take(guest.stream), NEVER, &err) };
	struct resident resident = {
		.machine = { .id = SANDBOX, .instance = &instance, .accepting = true }
	};
	HASH_ADD_STR(local.residents, machine.id, &resident);
	while (choices.len && agent_connected(instance.agent))
		if (questions[next_byte(&choices) % COUNT(questions)](&err) < 0)
			ENSURE(text_is_utf8(err.text));
	HASH_CLEAR(hh, local.residents);
	guest.says.len = guest.unread.len = 0;
	agent_close(instance.agent);
	let_others_run();
	let_others_run();
}

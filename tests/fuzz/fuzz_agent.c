/* All that a guest's agent says, from its greeting on. The first part picks what it is asked. */
#include "base/alloc.h"
#include "fuzz.h"
#include "node/guest/processes.h"

#define PROCESS "process"

static struct guest_link *guest_link;

static void ensure_sound(const struct process_status *status)
{
	ENSURE(strnlen(status->id, ID_SIZE) < ID_SIZE && status->outcome <= OUTCOME_TIMED_OUT &&
	       status->code >= 0 && status->code <= 255 && status->ended_ms >= 0);
}

static int ask_to_spawn(struct error *err)
{
	scoped(process_spec) spec = { 0 };
	strings_add(&spec.argv, "true");
	return guest_process_spawn(guest_link, PROCESS, &spec, &(uint32_t){ 0 }, err);
}

static int ask_to_read(struct error *err)
{
	scoped(process_output) output = { 0 };
	if (guest_process_read(guest_link, PROCESS, 0, NEVER, &output, err) < 0)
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
	int result = guest_process_write(guest_link, PROCESS,
					 &(struct process_input){ bytes_of_text("input"), -1 },
					 &written, err);
	ENSURE(written < INT64_MAX / 2);
	return result;
}

static int list(const char *process, struct error *err)
{
	scoped(process_list) found = { 0 };
	if (guest_process_list(guest_link, process, &found, err) < 0)
		return -1;
	for (size_t i = 0; i < found.count; i++)
		ensure_sound(&found.items[i]);
	return 0;
}

static int ask_for_one(struct error *err)
{
	return list(PROCESS, err);
}

static int ask_for_all(struct error *err)
{
	return list(NULL, err);
}

static int ask_for_usage(struct error *err)
{
	auto_free struct usage_history *history = xzalloc(sizeof(*history));
	if (guest_recall_usage(guest_link, history, err) < 0)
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
	/* With a VMM that is ending, the link does not connect again. */
	struct vmm_process vmm = { .references = 1, .ending = true };
	guest_link = guest_link_new(&vmm);
	guest_link->agent = agent_connect(take(guest.stream), NEVER, &err);
	guest_link->is_accepting = true;
	while (choices.len && agent_connected(guest_link->agent))
		if (questions[next_byte(&choices) % COUNT(questions)](&err) < 0)
			ENSURE(text_is_utf8(err.text));
	guest.says.len = guest.unread.len = 0;
	guest_link_release(take(guest_link));
	let_others_run();
	let_others_run();
}

#include "node/guest/link.h"

#include <utlist.h>

#include "base/alloc.h"
#include "wire/fields.h"

#define GREETING_TIMEOUT SECONDS(20)
#define FIRST_GREETING_PATIENCE 500
#define CALLS_AWAITED SECONDS(2)

struct guest_link *guest_link_new(struct vmm_process *vmm)
{
	struct guest_link *link = xzalloc(sizeof(*link));
	*link = (struct guest_link){ .references = 1, .vmm = vmm_process_hold(vmm) };
	return link;
}

struct guest_link *guest_link_hold(struct guest_link *link)
{
	link->references++;
	return link;
}

void guest_link_release(struct guest_link *link)
{
	if (!link || --link->references)
		return;
	agent_close(link->agent);
	vmm_process_release(link->vmm);
	free(link);
}

int guest_not_running(struct error *err)
{
	return error_set(err, ERR_UNAVAILABLE, "the sandbox is not running");
}

static bool may_greet_again(const struct guest_link *link, const struct error *failure,
			    int64_t patience, int64_t deadline)
{
	if (link->is_silenced || link->vmm->ending || !vm_alive(&link->vmm->vm))
		return false;
	if (now_ms() >= deadline || fiber_interrupted())
		return false;
	if (failure->kind == ERR_UNAVAILABLE)
		return patience <= GREETING_TIMEOUT;
	return failure->kind == ERR_TIMEOUT;
}

/* If a guest writes just as the last connection ends, QEMU throttles its port until the next one
 * has ended too. So a greeting that is cut or not answered is repeated, with longer waits. */
static struct agent *dial(struct guest_link *link, int64_t deadline, struct error *err)
{
	struct vm *vm = &link->vmm->vm;
	for (int64_t patience = FIRST_GREETING_PATIENCE;; patience *= 2) {
		struct stream *stream = vm->driver->connect_agent(vm, deadline, err);
		if (!stream)
			return NULL;
		int64_t answer_by = deadline_in(patience);
		struct agent *agent = agent_connect(stream, lesser(deadline, answer_by), err);
		if (agent)
			return agent;
		if (!may_greet_again(link, err, patience, deadline))
			return NULL;
	}
}

static void announce_streams(const struct guest_link *link)
{
	scoped(agent_call) call = { .type = AGENT_KEEP_ONLY };
	for (const struct stream_entry *entry = link->streams; entry; entry = entry->next)
		if (!entry->is_cut)
			field_put_u64(&call.request, AF_STREAM, entry->id);
	agent_tell(link->agent, &call);
}

int guest_link_connect(struct guest_link *link, int64_t deadline, struct error *err)
{
	while (link->is_dialing || link->is_silenced)
		if (!waitq_wait(&link->changed, deadline))
			return error_set(err, ERR_TIMEOUT,
					 "the guest's agent did not answer in time");
	if (agent_connected(link->agent))
		return 0;
	if (link->vmm->ending)
		return guest_not_running(err);

	guest_link_disconnect(link);
	link->is_dialing = true;
	link->agent = dial(link, deadline, err);
	link->is_dialing = false;
	waitq_wake(&link->changed);

	if (!link->agent) {
		if (err->kind != ERR_TIMEOUT)
			error_rekind(err, ERR_UNAVAILABLE);
		return -1;
	}
	announce_streams(link);
	return 0;
}

static void connect_in_background(void *arg)
{
	owned(guest_link) link = arg;
	struct error ignored; /* the next call tries again */
	guest_link_connect(link, deadline_in(GREETING_TIMEOUT), &ignored);
}

void guest_link_connect_soon(struct guest_link *link)
{
	struct error ignored;
	if (fiber_spawn(connect_in_background, link, &ignored) == 0)
		guest_link_hold(link);
}

void guest_link_disconnect(struct guest_link *link)
{
	agent_close(take(link->agent));
}

int guest_link_ask(struct guest_link *link, struct agent_call *call, int64_t deadline,
		   struct error *err)
{
	if (guest_link_connect(link, deadline, err) < 0)
		return -1;
	return agent_ask(link->agent, call, deadline, err);
}

/* These calls are addressed by offset, and their callers repeat them after a cut. */
static bool is_repeated_by_caller(const struct agent_call *call)
{
	return call->type == AGENT_READ || call->type == AGENT_PULL || call->type == AGENT_PUSH;
}

static int ask_counted(struct guest_link *link, struct agent_call *call, int64_t deadline,
		       struct error *err)
{
	if (is_repeated_by_caller(call))
		return guest_link_ask(link, call, deadline, err);
	link->unrepeatable_calls++;
	int result = guest_link_ask(link, call, deadline, err);
	link->unrepeatable_calls--;
	if (link->is_holding_calls)
		waitq_wake(&link->changed);
	return result;
}

int guest_link_call(struct guest_link *link, struct agent_call *call, int64_t deadline,
		    struct error *err)
{
	if (!link)
		return guest_not_running(err);
	owned(guest_link) held = guest_link_hold(link);
	while (held->is_holding_calls)
		if (!waitq_wait(&held->changed, deadline))
			break;
	if (!held->is_accepting)
		return guest_not_running(err);

	if (ask_counted(held, call, deadline, err) == 0)
		return 0;
	if (call->refused && call->step == STEP_FIND_PROCESS)
		return error_set(err, ERR_NOT_FOUND, "no such process");
	return -1;
}

void guest_link_tell(struct guest_link *link, const struct agent_call *call)
{
	if (!link->is_silenced)
		agent_tell(link->agent, call);
}

bool guest_link_silence(struct guest_link *link)
{
	link->is_silenced = true;
	while (link->is_dialing)
		waitq_wait_regardless(&link->changed);
	if (agent_is_idle(link->agent))
		return true;
	guest_link_disconnect(link);
	return false;
}

void guest_link_end_silence(struct guest_link *link)
{
	link->is_silenced = false;
	waitq_wake(&link->changed);
}

void guest_link_hold_calls(struct guest_link *link)
{
	int64_t deadline = deadline_in(CALLS_AWAITED);
	link->is_holding_calls = true;
	while (link->unrepeatable_calls)
		if (!waitq_wait(&link->changed, deadline))
			return;
}

void guest_link_release_calls(struct guest_link *link)
{
	link->is_holding_calls = false;
	waitq_wake(&link->changed);
}

void guest_link_add_stream(struct guest_link *link, struct stream_entry *entry)
{
	DL_APPEND(link->streams, entry);
	link->stream_count++;
}

void guest_link_remove_stream(struct guest_link *link, struct stream_entry *entry)
{
	DL_DELETE(link->streams, entry);
	link->stream_count--;
}

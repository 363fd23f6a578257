#include "agent/requests.h"

#include <errno.h>

#include "agent/boot.h"
#include "agent/connections.h"
#include "agent/identity.h"
#include "agent/process.h"
#include "agent/stream.h"
#include "agent/trust.h"
#include "agent/usage.h"
#include "wire/fields.h"

static void (*const process_requests[])(struct process *, uint32_t, struct bytes) = {
	[AGENT_READ] = process_read,         [AGENT_DETACH] = process_detach,
	[AGENT_INPUT] = process_input,       [AGENT_SIGNAL] = process_signal,
	[AGENT_DESCRIBE] = process_describe, [AGENT_RESIZE] = process_resize,
};

static void (*const conduit_requests[])(uint32_t, struct bytes) = {
	[AGENT_OPEN] = conduit_open,
	[AGENT_PULL] = conduit_pull,
	[AGENT_PUSH] = conduit_push,
	[AGENT_CLOSE] = conduit_close,
	[AGENT_KEEP_ONLY] = conduits_keep_only,
};

static void answer(uint32_t tag, int result)
{
	if (result < 0)
		link_fail(tag, STEP_OTHER, errno);
	else
		link_reply(tag, NULL);
}

static int refresh(struct bytes request)
{
	if (identity_refresh(field_get(request, AF_ENTROPY), field_get_u64(request, AF_TIME_NS)) <
	    0)
		return -1;
	trust_install(field_get_text(request, AF_ROOT_CERTIFICATE));
	if (field_get_u64(request, AF_NEW_GATEWAY))
		connections_reset();
	const char *host_name = field_get_text(request, AF_HOST_NAME);
	const char *machine_id = field_get_text(request, AF_MACHINE_ID);
	if (!host_name || !machine_id)
		return 0;
	usage_forget();
	return identity_assume(host_name, machine_id);
}

static void on_request(const struct frame *request)
{
	uint32_t tag = request->tag, type = request->type;
	const char *id = field_get_text(request->fields, AF_ID);
	struct process *process = process_find(id);

	if (type == AGENT_REFRESH)
		answer(tag, refresh(request->fields));
	else if (type == AGENT_SYNC)
		answer(tag, disk_sync());
	else if (type == AGENT_USAGE)
		usage_report(tag);
	else if (type == AGENT_SPAWN)
		process_start(tag, request->fields);
	else if (type == AGENT_DESCRIBE && !id)
		processes_describe(tag);
	else if (type < COUNT(conduit_requests) && conduit_requests[type])
		conduit_requests[type](tag, request->fields);
	else if (type >= COUNT(process_requests) || !process_requests[type])
		link_fail(tag, STEP_OTHER, ENOSYS);
	else if (!process)
		link_fail(tag, STEP_FIND_PROCESS, ESRCH);
	else
		process_requests[type](process, tag, request->fields);
}

static void void_requests(void)
{
	processes_void_requests();
	conduits_void_requests();
}

const struct link_handlers request_handlers = { on_request, void_requests,
						processes_note_presence };

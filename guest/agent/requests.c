#include "agent/requests.h"

#include <errno.h>

#include "agent/activity.h"
#include "agent/commands/process.h"
#include "agent/connections.h"
#include "agent/environment/environment.h"
#include "agent/environment/trust.h"
#include "agent/identity.h"
#include "agent/shares/shares.h"
#include "agent/stream.h"
#include "agent/system/boot.h"
#include "agent/system/disk_growth.h"
#include "agent/system/init.h"
#include "agent/system/memory_growth.h"
#include "agent/usage.h"
#include "wire/fields.h"

static int refresh(struct bytes request)
{
	struct bytes entropy = field_get(request, AF_ENTROPY);
	if (identity_refresh(entropy, field_get_u64(request, AF_TIME_NS)) < 0)
		return -1;
	trust_install(field_get_text(request, AF_ROOT_CERTIFICATE));
	environment_update(request);
	if (field_get_u64(request, AF_NEW_GATEWAY))
		connections_reset();
	const char *host_name = field_get_text(request, AF_HOST_NAME);
	const char *machine_id = field_get_text(request, AF_MACHINE_ID);
	if (!host_name || !machine_id)
		return 0;
	usage_forget();
	return identity_set_names(host_name, machine_id);
}

static void on_refresh(uint32_t tag, struct bytes request)
{
	if (refresh(request) < 0) {
		link_fail(tag, STEP_OTHER, errno);
		return;
	}
	scoped(buffer) fields = { 0 };
	field_put_u64(&fields, AF_HAS_VOLUMES, shares_have_volumes());
	link_reply(tag, &fields);
}

static void on_sync(uint32_t tag, struct bytes request)
{
	if (disk_sync() < 0)
		link_fail(tag, STEP_OTHER, errno);
	else
		link_reply(tag, NULL);
}

static void on_usage(uint32_t tag, struct bytes request)
{
	usage_report(tag);
}

static void (*const guest_requests[])(uint32_t, struct bytes) = {
	[AGENT_REFRESH] = on_refresh,
	[AGENT_SYNC] = on_sync,
	[AGENT_USAGE] = on_usage,
	[AGENT_GROW_DISK] = disk_growth_request,
	[AGENT_GROW_MEMORY] = memory_growth_request,
	[AGENT_START_INIT] = init_start,
	[AGENT_SPAWN] = process_start,
	[AGENT_OPEN] = guest_stream_open,
	[AGENT_PULL] = guest_stream_pull,
	[AGENT_PUSH] = guest_stream_push,
	[AGENT_CLOSE] = guest_stream_close,
	[AGENT_KEEP_ONLY] = guest_streams_keep_only,
	[AGENT_OPEN_SHARE] = guest_stream_open,
	[AGENT_AWAIT_SHARE] = shares_await,
	[AGENT_KEEP_VOLUMES] = shares_keep_volumes,
	[AGENT_ACTIVITY] = activity_request,
};

static void (*const process_requests[])(struct process *, uint32_t, struct bytes) = {
	[AGENT_READ] = process_read,         [AGENT_DETACH] = process_detach,
	[AGENT_INPUT] = process_input,       [AGENT_SIGNAL] = process_signal,
	[AGENT_DESCRIBE] = process_describe, [AGENT_RESIZE] = process_resize,
};

static void on_process_request(const struct frame *request)
{
	const char *id = field_get_text(request->fields, AF_ID);
	if (request->type == AGENT_DESCRIBE && !id) {
		processes_describe(request->tag);
		return;
	}
	struct process *process = process_find(id);
	if (process)
		process_requests[request->type](process, request->tag, request->fields);
	else
		link_fail(request->tag, STEP_FIND_PROCESS, ESRCH);
}

static void on_request(const struct frame *request)
{
	uint32_t type = request->type;
	if (type < COUNT(guest_requests) && guest_requests[type])
		guest_requests[type](request->tag, request->fields);
	else if (type < COUNT(process_requests) && process_requests[type])
		on_process_request(request);
	else /* a later daemon's, which finds this agent in a snapshot */
		link_fail(request->tag, STEP_OTHER, ENOSYS);
}

static void forget_requests(void)
{
	init_forget_request();
	processes_forget_requests();
	guest_streams_forget_requests();
	shares_forget_requests();
}

const struct link_handlers request_handlers = {
	.request = on_request,
	.greeted = forget_requests,
	.presence = processes_note_presence,
};

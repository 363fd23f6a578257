#include "control/sandboxes/reasons.h"

#include "base/json.h"
#include "control/sandboxes/lifecycle.h"

#define FAILED_SUFFIX "_failed"

// clang-format off
static const struct {
	const char *code, *message;
} reasons[REASON_COUNT] = {
	[REASON_NONE]             = { "", "" },
	[REASON_GUEST_CRASHED]    = { "guest_crashed", "its guest crashed, rebooted or shut down, or its VMM was killed" },
	[REASON_VMM_LOST]         = { "vmm_lost", "its VMM ended while no server watched it, as in a power cut" },
	[REASON_FILES_MISSING]    = { "files_missing", "it lacks a file" },
	[REASON_MEMORY_MISSING]   = { "files_missing", "the file '" VM_STATE "' of its saved memory is missing" },
	[REASON_FILES_DAMAGED]    = { "files_damaged", "one of its files is damaged" },
	[REASON_TAKEOVER_FAILED]  = { "takeover_failed", "the server could not take it over, so it ended it and kept its files" },
	[REASON_NODE_LOST]        = { "node_lost", "its node is lost" },
	[REASON_LOW_DISK]         = { "low_disk", "the host's disk is low; it resumes by itself when there is room" },
	[REASON_LOW_MEMORY]       = { "low_memory", "it was idle, and the host was short of memory" },
	[REASON_IDLE]             = { "idle", "it was idle for as long as its policy allows" },
	[REASON_TIMEOUT]          = { "timeout", "its timeout has passed" },
	[REASON_HOST_MAINTENANCE] = { "host_maintenance", "its host was shut down or drained" },
};
// clang-format on

void reason_set(struct sandbox *sandbox, enum reason reason)
{
	text_copy(sandbox->reason_code, reasons[reason].code);
	text_copy(sandbox->reason, reasons[reason].message);
}

void reason_set_failure(struct sandbox *sandbox, enum verb verb, const struct error *failure)
{
	text_print(sandbox->reason_code, "%s" FAILED_SUFFIX, verb_names[verb]);
	text_print(sandbox->reason, "its %s failed: %s", verb_names[verb], failure->text);
	text_make_utf8(sandbox->reason);
}

static enum reason reason_for(const struct node_report *report)
{
	enum node_state state = report->state;
	if (state == NODE_CRASHED)
		return report->cause[0] ? REASON_FILES_DAMAGED : REASON_GUEST_CRASHED;
	if (state == NODE_GIVEN_UP)
		return REASON_TAKEOVER_FAILED;
	return state == NODE_ABSENT || state == NODE_DAMAGED ? REASON_FILES_MISSING : REASON_NONE;
}

bool reason_set_from_node(struct sandbox *sandbox, const struct node_report *report)
{
	enum reason reason = reason_for(report);
	/* Its node is back, but its guest has not outlasted the absence. */
	if (report->state == NODE_STOPPED && sandbox->state == SANDBOX_FAILED &&
	    text_equal(sandbox->reason_code, reasons[REASON_NODE_LOST].code))
		reason = REASON_VMM_LOST;
	if (reason == REASON_NONE)
		return false;
	/* It never had a folder, and why not is the better answer. */
	if (report->state == NODE_ABSENT &&
	    text_equal(sandbox->reason_code, "create" FAILED_SUFFIX))
		return true;
	reason_set(sandbox, reason);
	if (reason == REASON_FILES_MISSING || reason == REASON_FILES_DAMAGED)
		text_copy(sandbox->reason, report->cause);
	else if (reason == REASON_TAKEOVER_FAILED)
		text_print(sandbox->reason, "%s: %s", reasons[reason].message, report->cause);
	text_make_utf8(sandbox->reason);
	return true;
}

json_t *reason_as_arguments(enum reason reason)
{
	return json_pack("{ss}", "reason", reasons[reason].code);
}

enum reason reason_in_arguments(const json_t *arguments)
{
	for (enum reason reason = REASON_NONE; reason < REASON_COUNT; reason++)
		if (text_equal(reasons[reason].code, json_get_text(arguments, "reason")))
			return reason;
	return REASON_NONE;
}

int refuse_not_running(const struct sandbox *sandbox, struct error *err)
{
	enum sandbox_state state = sandbox->state;
	error_set(err, ERR_CONFLICT, "the sandbox is %s%s%s", sandbox_state_names[state],
		  sandbox->reason[0] ? ": " : "", sandbox->reason);
	error_add_detail(err, "reason", "sandbox_not_running");
	error_add_detail(err, "state", "%s", sandbox_state_names[state]);
	if (state == SANDBOX_FAILED && sandbox->reason_code[0])
		error_add_detail(err, "state_reason", "%s", sandbox->reason_code);
	bool is_stopped = state == SANDBOX_STOPPED || state == SANDBOX_STOPPING;
	if (state != SANDBOX_DELETING && state != SANDBOX_FAILED && !state_is_coming_up(state))
		error_add_detail(err, "wake", "POST /v1/sandboxes/%s:%s", sandbox->id,
				 is_stopped ? "start" : "wake");
	return -1;
}

bool sandbox_awaits_room(const struct sandbox *sandbox)
{
	return sandbox->state == SANDBOX_PAUSED &&
	       text_equal(sandbox->reason_code, reasons[REASON_LOW_DISK].code);
}

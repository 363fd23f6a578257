/* The tools `run` and `wait`. A call ends before its client gives up on it, and the command goes
 * on. The guest keeps the output, so any server can take the next call. */
#include <inttypes.h>

#include "base/task.h"
#include "client/events.h"
#include "client/shortage.h"
#include "mcp/clip.h"
#include "mcp/tools.h"

#define TIMEOUT_SECONDS 120
/* Together they stay under the 60 s that the TypeScript SDK allows a request. */
#define WAIT_SECONDS 45
#define GUEST_TIMEOUT SECONDS(10)
#define DENIED_HOSTS_MAX 5
#define NO_ANSWER "the sandbox does not answer; call `wait`, or roll it back or delete it"

/* This script's $1 is the command. Its $0 marks the request, for tool_cancel_run to find. */
#define LAUNCH "[ -x /bin/bash ] && exec /bin/bash -c \"$1\" bash; exec sh -c \"$1\""
#define MARK_AT 3

struct outcome {
	struct client *client;
	const json_t *command;
	struct clip out, err;
	bool has_started, has_gap;
	struct complaints complaints;
	json_t *exit;
	struct error failure; /* why the stream has ended, if that was without an exit */
};

static void outcome_clear(struct outcome *outcome)
{
	clip_clear(&outcome->out);
	clip_clear(&outcome->err);
	json_decref(outcome->exit);
}

static int on_event(void *context, const json_t *event, struct bytes output, struct error *err)
{
	struct outcome *outcome = context;
	const char *type = json_get_text(event, "type");
	if (text_equal(type, "process_exited"))
		outcome->exit = json_incref((json_t *)event);
	if (text_equal(type, "process_started"))
		outcome->has_started = true;
	if (text_equal(type, "resync_required"))
		outcome->has_gap = true;
	complaints_note(&outcome->complaints, output);
	clip_add(text_equal(type, "stderr") ? &outcome->err : &outcome->out, output);
	return fiber_check_interrupt(err);
}

static void follow(void *arg)
{
	struct outcome *outcome = arg;
	client_follow(outcome->client, outcome->command, on_event, outcome, &outcome->failure);
}

/* The wait counts from the start of the call, which may have had a sandbox to create or wake. */
static int64_t deadline_of(const struct tool_call *call)
{
	int64_t seconds = json_get_int(call->arguments, "wait_seconds") ?: WAIT_SECONDS;
	return greater(call->began_at + SECONDS(seconds), deadline_in(SECONDS(1)));
}

/* Leaves `outcome->exit` NULL if the command is under way at the deadline. */
static int await_exit(struct outcome *outcome, int64_t deadline, struct error *err)
{
	scoped(task) task = { 0 };
	if (task_start(&task, follow, outcome, err) < 0)
		return -1;
	int64_t must_start_by = deadline + GUEST_TIMEOUT;
	while (!task_await(&task, deadline)) {
		if (fiber_check_interrupt(err) < 0)
			return -1;
		if (outcome->has_started)
			return 0;
		if (now_ms() >= must_start_by)
			return error_set(err, ERR_TIMEOUT, NO_ANSWER);
		deadline = deadline_in(SECONDS(1));
	}
	if (!outcome->exit) {
		*err = outcome->failure;
		return -1;
	}
	return 0;
}

static struct digest mark_of(const struct mcp_session *session, json_t *request_id)
{
	return digest_of_json(json_pack("[sO]", session->token.text, request_id));
}

static int call_process(struct client *client, const char *method, const char *sandbox_id,
			const json_t *process, const char *action, struct error *err)
{
	struct path route = path_of("/v1/sandboxes/%s/processes/%s%s", sandbox_id,
				    json_get_text(process, "process_id"), action);
	struct client_request request = { method, route.text, .timeout = GUEST_TIMEOUT };
	return client_call(client, &request, NULL, err);
}

static int kill_process(struct client *client, const char *sandbox_id, const json_t *process,
			struct error *err)
{
	return call_process(client, "POST", sandbox_id, process, ":kill", err);
}

/* Without this an agent sees only a failed lookup, and tries again and again. */
static void add_denied_hosts(struct tool_call *call, const char *since)
{
	struct path route = path_of("/v1/audit?decision=deny&order=desc&limit=50&sandbox_id=%s",
				    call->sandbox.text);
	json_auto_t *page = NULL;
	json_auto_t *hosts = json_array();
	scoped(strings) seen = { 0 };
	client_get(call->session->client, route.text, &page, &(struct error){ 0 });
	const json_t *records = json_object_get(page, "data");
	for (size_t i = 0; i < json_array_size(records) && seen.count < DENIED_HOSTS_MAX; i++) {
		const json_t *record = json_array_get(records, i);
		const char *host = json_get_text(record, "host");
		const char *time = json_get_text(record, "time");
		if (!host || !time || !since || strcmp(time, since) < 0 ||
		    strings_contain(&seen, host))
			continue;
		strings_add(&seen, "%s", host);
		json_array_append_new(hosts, json_string(host));
	}
	if (seen.count)
		json_object_set(call->result, "denied_by_network_policy", hosts);
}

/* No tool resizes, since the size is among the settings that only the user chooses. */
static void add_shortages(struct tool_call *call, const struct outcome *outcome)
{
	const struct ended_command command = { call->sandbox.text, outcome->exit,
					       outcome->complaints };
	scoped(strings) advice = { 0 };
	shortage_advise(call->session->client, &command, &advice);
	if (!advice.count)
		return;
	scoped(buffer) text = { 0 };
	buffer_add_text(&text,
			"Use less, or pass this on to the user, who can resize the sandbox:");
	for (size_t i = 0; i < advice.count; i++)
		buffer_printf(&text, "\n%s", advice.items[i]);
	json_object_set_new(call->result, "next", json_string(buffer_text(&text)));
}

static void report_exit(struct tool_call *call, const struct outcome *outcome)
{
	json_t *result = call->result;
	int64_t code = json_get_int(outcome->exit, "exit_code");
	json_object_set_new(result, "exit_code", json_integer(code));
	if (text_equal(json_get_text(outcome->exit, "status"), "timed_out"))
		json_object_set_new(result, "timed_out", json_true());
	if (json_get_bool(outcome->exit, "oom_killed"))
		json_object_set_new(result, "out_of_memory", json_true());
	add_shortages(call, outcome);
	if (code)
		add_denied_hosts(call, json_get_text(outcome->command, "created_at"));
}

/* A frozen guest is as silent as a command that prints nothing, so the guest is asked. */
static int report_running(struct tool_call *call, const json_t *command, struct error *err)
{
	json_object_set(call->result, "process", json_object_get(command, "process_id"));
	if (call_process(call->session->client, "GET", call->sandbox.text, command, "", err) < 0)
		return error_wrap(err, NO_ANSWER);
	json_object_update_new(
		call->result,
		json_pack("{sb ss}", "running", true, "next",
			  "The command goes on. Call `wait` for its end, or to kill it."));
	return 0;
}

static int await_command(struct tool_call *call, const json_t *command, struct error *err)
{
	scoped(outcome) outcome = { call->session->client, command };
	if (await_exit(&outcome, deadline_of(call), err) < 0)
		return -1;
	if (outcome.exit)
		report_exit(call, &outcome);
	else if (report_running(call, command, err) < 0)
		return -1;
	if (outcome.has_gap)
		json_object_set_new(call->result, "output_lost", json_true());
	json_object_set_new(call->result, "stdout", clip_text(&outcome.out));
	json_object_set_new(call->result, "stderr", clip_text(&outcome.err));
	return 0;
}

int tool_run(struct tool_call *call, struct error *err)
{
	struct client *client = call->session->client;
	int64_t seconds = json_get_int(call->arguments, "timeout_seconds") ?: TIMEOUT_SECONDS;
	json_auto_t *command = NULL;
	json_auto_t *body = json_pack("{s[sssss] ss* so}", "command", "sh", "-c", LAUNCH,
				      mark_of(call->session, call->request->id).hex,
				      json_get_text(call->arguments, "command"), "cwd",
				      json_get_text(call->arguments, "cwd"), "timeout",
				      json_sprintf("%" PRId64 "s", seconds));
	if (tool_open_sandbox(call, err) < 0 ||
	    client_post(client, tool_route(call, "/commands").text, body, &command, err) < 0)
		return -1;
	if (await_command(call, command, err) == 0)
		return 0;
	if (fiber_interrupted() && !call->request->spares_command) {
		fiber_clear_interrupt();
		kill_process(client, call->sandbox.text, command, &(struct error){ 0 });
	}
	return -1;
}

/* Without a `process` argument this takes the latest command, which is the last in the list: an
 * agent whose client gave up on a `run` was never told the id. */
static int find_process(struct tool_call *call, struct id *id, struct error *err)
{
	const char *named = json_get_text(call->arguments, "process");
	json_auto_t *all = NULL;
	if (!named) {
		struct path route = tool_route(call, "/sessions?kind=process");
		if (client_list(call->session->client, route.text, &all, err) < 0)
			return -1;
		named = json_get_text(json_array_get(all, json_array_size(all) - 1), "id");
	}
	if (!id_valid(named, "proc_"))
		return error_set(err, ERR_NOT_FOUND, "this sandbox has no such command");
	text_copy(id->text, named);
	return 0;
}

int tool_wait(struct tool_call *call, struct error *err)
{
	struct client *client = call->session->client;
	struct id process;
	if (mcp_session_find(call->session, json_get_text(call->arguments, "sandbox"),
			     &call->sandbox, err) < 0)
		return -1;
	json_object_set_new(call->result, "sandbox", json_string(call->sandbox.text));
	if (find_process(call, &process, err) < 0)
		return -1;
	struct path route = tool_route(call, path_of("/processes/%s:attach", process.text).text);
	json_auto_t *command = NULL;
	if (client_post(client, route.text, NULL, &command, err) < 0)
		return -1;
	/* The kill fails if the command has ended by itself, which is then reported all the same.
	 */
	if (json_get_bool(call->arguments, "kill"))
		kill_process(client, call->sandbox.text, command, &(struct error){ 0 });
	return await_command(call, command, err);
}

static int kill_marked(struct client *client, const char *sandbox_id, const char *mark,
		       struct error *err)
{
	json_auto_t *processes = NULL;
	if (client_list(client, path_of("/v1/sandboxes/%s/processes", sandbox_id).text, &processes,
			err) < 0)
		return -1;
	for (size_t i = 0; i < json_array_size(processes); i++) {
		const json_t *process = json_array_get(processes, i);
		const json_t *argv = json_object_get(process, "command");
		if (text_equal(json_string_value(json_array_get(argv, MARK_AT)), mark) &&
		    !text_equal(json_get_text(process, "state"), "exited"))
			return kill_process(client, sandbox_id, process, err);
	}
	return 0;
}

int tool_cancel_run(struct mcp_session *session, json_t *request_id, struct error *err)
{
	struct digest mark = mark_of(session, request_id);
	json_auto_t *sandboxes = mcp_session_list(session, err);
	if (!sandboxes)
		return -1;
	int result = 0;
	for (size_t i = 0; i < json_array_size(sandboxes); i++) {
		const json_t *sandbox = json_array_get(sandboxes, i);
		if (text_equal(json_get_text(sandbox, "state"), "running") &&
		    kill_marked(session->client, json_get_text(sandbox, "id"), mark.hex, err) < 0)
			result = -1;
	}
	return result;
}

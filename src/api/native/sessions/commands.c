/* Routes for commands and their processes. */
#include "api/native/messages.h"
#include "api/native/paging.h"
#include "api/native/query.h"
#include "api/native/route.h"
#include "api/native/schemas.h"
#include "api/native/sessions/command_body.h"
#include "api/native/sessions/exit_status.h"
#include "api/native/sessions/session_events.h"
#include "api/native/sessions/session_view.h"
#include "control/common/limits.h"
#include "control/sessions/processes.h"
#include "control/sessions/sessions.h"

// clang-format off
static const struct schema process_schema = { TYPE_VIEW, "Process",
	"The first process of a command. The optional fields appear once it has ended.", FIELDS(
	{ "process_id", STRING, "The process's id, which is also its session's." },
	{ "pid", INTEGER, "Its process number in the guest." },
	{ "command", ARRAY_OF(STRING), "The program and its arguments." },
	{ "cwd", STRING, "The working directory that was asked for, if any.", NULLABLE },
	{ "user", STRING, "The user that was asked for, if any.", NULLABLE },
	{ "tag", ALWAYS_NULL, "Present for SPACE's clients." },
	{ "state", CHOICE("exited"), "Says that it has ended.", OPTIONAL },
	{ "exit_code", INTEGER,
	  "Its own code, 128 plus the signal's number, or 124 after a timeout.", OPTIONAL },
	{ "exit_status", &exit_status_schema, "How it ended.", OPTIONAL },
	{ "signal", INTEGER, "The signal that ended it, if one did.", OPTIONAL },
	{ "oom_killed", BOOLEAN,
	  "Whether a process of this command was killed for lack of memory.", OPTIONAL },
	{ "disk_full", BOOLEAN, "Whether the sandbox's disk was full when it ended.", OPTIONAL },
	{ "ended_at", TIME, "When it ended.", OPTIONAL },
) };

static json_t *command_view(const struct session *session, const struct secret *token)
{
	return json_pack("{ss ss ss ss so so so so}",
		"session_id", session->id,
		"process_id", session->id,
		"sandbox_id", session->sandbox_id,
		"state", session_state_name(session),
		"attach", attach_view(session, token),
		"created_at", json_time_or_null(session->created_at),
		"updated_at", json_time_or_null(session->updated_at),
		"expires_at", json_time_or_null(session->created_at + SESSION_LIFETIME));
}

static json_t *process_view(const struct process *process)
{
	const struct process_status *status = &process->status;
	json_t *view = json_pack("{ss sI sO ss? ss? sn}",
		"process_id", process->session.id,
		"pid", (json_int_t)status->pid,
		"command", process->session.argv,
		"cwd", process->session.cwd,
		"user", process->session.user,
		"tag");
	if (status->outcome != OUTCOME_RUNNING)
		json_object_update_new(view, json_pack("{ss si ss so* sb sb ss}",
			"state", "exited",
			"exit_code", process_exit_code(status),
			"exit_status", exit_status_of(status),
			"signal", status->outcome == OUTCOME_EXITED ? NULL : json_integer(status->code),
			"oom_killed", status->oom_killed,
			"disk_full", status->disk_full,
			"ended_at", timestamp_of(status->ended_ms).text));
	return view;
}
// clang-format on

static int create_command(struct request *request, struct error *err)
{
	scoped(session) session = session_in_sandbox(request, SESSION_PROCESS);
	struct secret token;
	bool streams = session.starts_at_once =
		h1_has_item(request->head, "Accept", "text/event-stream");
	if (read_command(request, &session, err) < 0 ||
	    sessions_create(request->services->sessions, &request->caller, &request->idempotency,
			    &session, &token, err) < 0)
		return -1;
	json_decref(take(request->body)); /* the stream may last for days */
	json_auto_t *command = command_view(&session, &token);
	if (streams && stream_new_command(request, session.id, token.text, command))
		return 0;
	return reply_json(request, 201, json_incref(command));
}

static int renew_attach(struct request *request, struct error *err)
{
	scoped(session) session = { 0 };
	struct secret token;
	if (sessions_renew_token(request->services->sessions, &request->caller,
				 process_in_path(request), &session, &token, err) < 0)
		return -1;
	return reply_json(request, 200, command_view(&session, &token));
}

static bool add_to_page(void *pager, const struct process *process)
{
	return pager_add(pager, process->session.id, process_view(process));
}

static int list_processes(struct request *request, struct error *err)
{
	scoped(pager) pager = { 0 };
	if (request_read_page(request, "processes", request->params[0], &pager, err) < 0 ||
	    processes_visit(request->services->sessions, &request->caller, request->params[0],
			    pager.page.after, add_to_page, &pager, err) < 0)
		return -1;
	return reply_page(request, &pager);
}

static int get_process(struct request *request, struct error *err)
{
	scoped(process) process = { 0 };
	if (processes_get(request->services->sessions, &request->caller, process_in_path(request),
			  &process, err) < 0)
		return -1;
	return reply_json(request, 200, process_view(&process));
}

static int kill_process(struct request *request, struct error *err)
{
	if (processes_kill(request->services->sessions, &request->caller, process_in_path(request),
			   err) < 0)
		return -1;
	return reply_ok(request);
}

struct signal_body {
	int64_t number;
};

// clang-format off
static const struct schema signal_body_schema = { TYPE_OBJECT, FIELDS(
	{ "signal", &signal_schema, "The signal's number.", REQUIRED, INTO(signal_body, number) },
) };
// clang-format on

static int signal_process(struct request *request, struct error *err)
{
	struct signal_body body = { 0 };
	if (request_read_body(request, &body, err) < 0 ||
	    processes_signal(request->services->sessions, &request->caller,
			     process_in_path(request), body.number, err) < 0)
		return -1;
	return reply_ok(request);
}

// clang-format off
static const struct schema input_query = { TYPE_OBJECT, FIELDS(
	{ "offset", RANGE(0, INT64_MAX / 2),
	  "Where the body belongs in the input. With it, a retry writes nothing twice.",
	  INTO(process_input, offset) },
	{ "close", BOOLEAN,
	  "Whether to close standard input afterwards.", INTO(process_input, close) },
) };
// clang-format on

static int write_process(struct request *request, struct error *err)
{
	struct process_input input = { .offset = -1 };
	if (request_read_query(request, &input, err) < 0 ||
	    http_call_body(request->call, BODY_MAX, &input.data, err) < 0 ||
	    processes_write(request->services->sessions, &request->caller, process_in_path(request),
			    &input, err) < 0)
		return -1;
	return reply_ok(request);
}

#define PROCESS SANDBOX "/processes/{}"

// clang-format off
static const struct route routes[] = {
	{ "POST", SANDBOX "/commands", KEY, create_command, .served_at = AT_SANDBOX,
	  DOC("createCommand", "Create a command, which starts when its stream is attached"),
	  HEADERS(IDEMPOTENCY_KEY), BODY(&command_body_schema),
	  REPLY(201, "The command, or with `Accept: text/event-stream` its stream.",
	    &command_schema, EVENTS(&session_event_schema)) },
	{ "GET", SANDBOX "/processes", KEY, list_processes, .served_at = AT_SANDBOX,
	  DOC("listProcesses", "List the commands that are running"), REPLY_PAGE(&process_schema) },
	{ "GET", PROCESS, KEY, get_process, .served_at = AT_SANDBOX,
	  DOC("getProcess", "Get a process, up to 15 minutes after its exit"),
	  REPLY(200, "The process.", &process_schema) },
	{ "POST", PROCESS ":kill", KEY, kill_process, .served_at = AT_SANDBOX,
	  DOC("killProcess", "Kill a process and all its descendants"),
	  REPLY(200, "The kill is sent.", &ok_schema) },
	{ "POST", PROCESS ":signal", KEY, signal_process, .served_at = AT_SANDBOX,
	  DOC("signalProcess", "Signal a process's group"),
	  BODY(&signal_body_schema), REPLY(200, "The signal is sent.", &ok_schema) },
	{ "POST", PROCESS ":input", KEY, write_process, .served_at = AT_SANDBOX,
	  DOC("writeInput", "Write to an interactive command's standard input"),
	  .query = &input_query, .body.media_type = "application/octet-stream",
	  .body_is_optional = true, REPLY(200, "The input is accepted.", &ok_schema) },
	{ "POST", PROCESS ":attach", KEY, renew_attach, .served_at = AT_SANDBOX,
	  DOC("renewAttach", "Replace a command's session token with a fresh one"),
	  REPLY(200, "The command.", &command_schema) },
};
// clang-format on

const struct route_table command_routes = { "Commands", routes, COUNT(routes) };

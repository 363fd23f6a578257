/* Routes for commands and their processes. */
#include "api/native/exit_status.h"
#include "api/native/handlers.h"
#include "api/native/paging.h"
#include "api/native/sessions.h"
#include "control/sessions/processes.h"
#include "control/sessions/sessions.h"
#include "http/url.h"

// clang-format off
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
		json_object_update_new(view, json_pack("{ss si ss so* sb ss}",
			"state", "exited",
			"exit_code", exit_code_of(status),
			"exit_status", exit_status_of(status),
			"signal", status->outcome == OUTCOME_EXITED ? NULL : json_integer(status->code),
			"oom_killed", status->oom_killed,
			"ended_at", timestamp_of(status->ended_ms).text));
	return view;
}
// clang-format on

int create_command(struct request *request, struct error *err)
{
	scoped(session) session = session_wish(request, SESSION_PROCESS);
	struct secret token;
	bool streams = session.starts_at_once =
		h1_has_item(request->head, "Accept", "text/event-stream");
	if (request_read_json(request, err) < 0 || read_command(request->body, &session, err) < 0 ||
	    sessions_create(request->services->sessions, &request->caller, &request->idempotency,
			    &session, &token, err) < 0)
		return -1;
	json_decref(take(request->body)); /* the stream may last for days */
	json_auto_t *command = command_view(&session, &token);
	if (streams && stream_new_command(request, session.id, token.text, command))
		return 0;
	return reply_json(request, 201, json_incref(command));
}

int renew_attach(struct request *request, struct error *err)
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

int list_processes(struct request *request, struct error *err)
{
	scoped(pager) pager = { 0 };
	if (request_read_page(request, "processes", request->params[0], &pager, err) < 0 ||
	    processes_visit(request->services->sessions, &request->caller, request->params[0],
			    pager.page.after, add_to_page, &pager, err) < 0)
		return -1;
	return reply_page(request, &pager);
}

int get_process(struct request *request, struct error *err)
{
	scoped(process) process = { 0 };
	if (processes_get(request->services->sessions, &request->caller, process_in_path(request),
			  &process, err) < 0)
		return -1;
	return reply_json(request, 200, process_view(&process));
}

int kill_process(struct request *request, struct error *err)
{
	if (processes_kill(request->services->sessions, &request->caller, process_in_path(request),
			   err) < 0)
		return -1;
	return reply_ok(request);
}

int signal_process(struct request *request, struct error *err)
{
	int64_t number = 0;
	if (request_read_json(request, err) < 0 ||
	    member_required(request->body, "signal", err) < 0 ||
	    member_int(request->body, "signal", &number, err) < 0 ||
	    processes_signal(request->services->sessions, &request->caller,
			     process_in_path(request), number, err) < 0)
		return -1;
	return reply_ok(request);
}

static int read_input_query(const struct request *request, struct process_input *input,
			    struct error *err)
{
	uint64_t offset = 0;
	int addressed = request_query_number(request, "offset", INT64_MAX / 2, "a number of bytes",
					     &offset, err);
	if (addressed < 0)
		return -1;
	input->offset = addressed ? (int64_t)offset : -1;
	return query_get_bool(request->query, "close", &input->close, err);
}

int write_process(struct request *request, struct error *err)
{
	struct process_input input = { 0 };
	if (read_input_query(request, &input, err) < 0 ||
	    http_call_body(request->call, BODY_MAX, &input.data, err) < 0 ||
	    processes_write(request->services->sessions, &request->caller, process_in_path(request),
			    &input, err) < 0)
		return -1;
	return reply_ok(request);
}

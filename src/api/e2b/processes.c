/* envd's processes. Each is a session here, found by its pid. */
#include "control/sessions/processes.h"

#include <signal.h>

#include "api/e2b/envd.h"
#include "api/e2b/handlers.h"
#include "api/e2b/rpc.h"
#include "base/alloc.h"

#include "control/common/limits.h"

static int read_size(const json_t *body, struct terminal_size *size, struct error *err)
{
	const json_t *given = json_object_get(json_object_get(body, "pty"), "size");
	int64_t columns = 80, rows = 24;
	if (member_int(given, "cols", &columns, err) < 0 ||
	    member_int(given, "rows", &rows, err) < 0 ||
	    check_range("cols", columns, 1, UINT16_MAX, err) < 0 ||
	    check_range("rows", rows, 1, UINT16_MAX, err) < 0)
		return -1;
	*size = (struct terminal_size){ (uint16_t)columns, (uint16_t)rows };
	return 0;
}

/* A process starts in its user's home, from where a relative path goes on. */
static char *working_directory(const char *given)
{
	if (text_equal(given, "~") || text_after(given, "~/"))
		return xformat(".%s", given + 1);
	return *given ? xstrdup(given) : NULL;
}

static int read_command(const struct e2b_call *call, struct session *session, struct error *err)
{
	json_t *process = NULL, *arguments = NULL, *variables = NULL;
	const char *program = "", *cwd = "", *tag = "";
	if (member_of_type(call->body, "process", JSON_OBJECT, &process, err) < 0 ||
	    member_text(process, "cmd", &program, err) < 0 ||
	    member_of_type(process, "args", JSON_ARRAY, &arguments, err) < 0 ||
	    member_of_type(process, "envs", JSON_OBJECT, &variables, err) < 0 ||
	    member_text(process, "cwd", &cwd, err) < 0 ||
	    member_text(call->body, "tag", &tag, err) < 0)
		return -1;
	if (*tag)
		return error_set(err, ERR_INVALID, "Airlock does not support a process's tag");
	session->argv = json_pack("[s]", program);
	json_array_extend(session->argv, arguments);
	session->env = envd_identity(call->sandbox);
	json_object_update(session->env, variables);
	session->cwd = working_directory(cwd);
	session->user = xstrdup(buffer_text(&call->user));
	return 0;
}

int envd_start(struct e2b_call *call, struct error *err)
{
	scoped(session) session = { 0 };
	if (call->deadline != NEVER)
		session.timeout_ms = greater(call->deadline - now_ms(), 1);
	scoped(listener) listener = { 0 };
	struct terminal_size size = { 0 };
	bool takes_input = true, has_terminal = json_is_object(json_object_get(call->body, "pty"));
	if (read_command(call, &session, err) < 0 ||
	    member_bool(call->body, "stdin", &takes_input, err) < 0)
		return -1;
	if (has_terminal && read_size(call->body, &size, err) < 0)
		return -1;
	text_copy(session.sandbox_id, call->sandbox_id.text);
	session.kind = has_terminal ? SESSION_TERMINAL : SESSION_PROCESS;
	session.interactive = takes_input || has_terminal;
	session.columns = size.columns;
	session.rows = size.rows;
	if (listener_start(&listener, call->services->broadcasts, &call->caller, &session, err) < 0)
		return -1;
	json_decref(take(call->body)); /* the stream may last for days */
	return envd_stream_output(call, &listener, FROM_ITS_START, err);
}

static struct process_ref ref_of(const struct session *session)
{
	return (struct process_ref){ session->sandbox_id, session->id };
}

static int refuse_pid(int64_t pid, struct error *err)
{
	return error_set(err, ERR_NOT_FOUND, "process with pid %lld not found", (long long)pid);
}

static int find_session(struct e2b_call *call, const json_t *message, struct session *session,
			struct error *err)
{
	const json_t *selector = json_object_get(message, "process");
	int64_t pid = 0;
	if (json_get_text(selector, "tag"))
		return error_set(err, ERR_INVALID, "Airlock does not support a process's tag");
	if (member_int(selector, "pid", &pid, err) < 0)
		return -1;
	if (pid <= 0)
		return refuse_pid(pid, err);
	int found =
		processes_find_by_pid(call->services->sessions, call->sandbox, pid, session, err);
	if (found < 0 && err->kind == ERR_NOT_FOUND)
		return refuse_pid(pid, err);
	return found;
}

static int find_running(struct e2b_call *call, const json_t *message, struct session *session,
			struct error *err)
{
	scoped(process) process = { 0 };
	if (find_session(call, message, session, err) < 0)
		return -1;
	int found = processes_get(call->services->sessions, &call->caller, ref_of(session),
				  &process, err);
	if (found < 0 && err->kind != ERR_NOT_FOUND)
		return -1;
	if (found < 0 || process.status.outcome != OUTCOME_RUNNING)
		return refuse_pid(session->pid, err);
	return 0;
}

int envd_connect(struct e2b_call *call, struct error *err)
{
	scoped(session) session = { 0 };
	scoped(listener) listener = { 0 };
	if (find_session(call, call->body, &session, err) < 0 ||
	    listener_join(&listener, call->services->broadcasts, &call->caller, ref_of(&session),
			  err) < 0)
		return -1;
	return envd_stream_output(call, &listener, FROM_MIDWAY, err);
}

/* Variables are not kept once a process has started, since they may be secret. */
static bool add_view(void *views, const struct process *process)
{
	json_t *arguments = json_copy(process->session.argv);
	json_array_remove(arguments, 0);
	json_array_append_new(views, json_pack("{sI s{sO so s{} ss*}}", "pid",
					       (json_int_t)process->status.pid, "config", "cmd",
					       json_array_get(process->session.argv, 0), "args",
					       arguments, "envs", "cwd", process->session.cwd));
	return true;
}

int envd_list(struct e2b_call *call, struct error *err)
{
	json_auto_t *views = json_array();
	if (processes_visit(call->services->sessions, &call->caller, call->sandbox_id.text, "",
			    add_view, views, err) < 0)
		return -1;
	return e2b_reply(call, 200, json_pack("{sO}", "processes", views));
}

/* SDKs send keystrokes without waiting for the answer to the last. */
static int write_in_turn(struct e2b_call *call, const struct session *session,
			 const struct process_input *input, struct error *err)
{
	return processes_write_in_turn(call->services->sessions, &call->caller, ref_of(session),
				       input, err);
}

static int write_input(struct e2b_call *call, const struct session *session, const json_t *message,
		       struct error *err)
{
	const json_t *input = json_object_get(message, "input");
	const char *encoded = NULL, *key = session->columns ? "pty" : "stdin";
	scoped(buffer) data = { 0 };
	if (member_text(input, key, &encoded, err) < 0)
		return -1;
	if (!encoded || !base64_decode(bytes_of_text(encoded), &data))
		return error_set(err, ERR_INVALID, "this process takes base64 in input.%s", key);
	return write_in_turn(call, session, &(struct process_input){ buffer_bytes(&data), -1 },
			     err);
}

int envd_send_input(struct e2b_call *call, struct error *err)
{
	scoped(session) session = { 0 };
	if (find_running(call, call->body, &session, err) < 0 ||
	    write_input(call, &session, call->body, err) < 0)
		return -1;
	return e2b_reply(call, 200, json_object());
}

int envd_stream_input(struct e2b_call *call, struct error *err)
{
	scoped(session) session = { 0 };
	struct rpc_reader reader = { 0 };
	int found = rpc_read(call, &reader, err);
	if (found < 0 ||
	    find_running(call, json_object_get(call->body, "start"), &session, err) < 0)
		return -1;
	while ((found = rpc_read(call, &reader, err)) > 0) {
		const json_t *data = json_object_get(call->body, "data");
		if (!data)
			continue;
		if (e2b_check_key(call, err) < 0 || write_input(call, &session, data, err) < 0)
			return -1;
	}
	if (found < 0)
		return -1;
	return rpc_send(call, json_object(), err);
}

int envd_close_stdin(struct e2b_call *call, struct error *err)
{
	scoped(session) session = { 0 };
	if (find_running(call, call->body, &session, err) < 0 ||
	    write_in_turn(call, &session,
			  &(struct process_input){ bytes_of("", 0), -1, .close = true }, err) < 0)
		return -1;
	return e2b_reply(call, 200, json_object());
}

static int64_t signal_number(const json_t *body)
{
	const char *name = json_get_text(body, "signal");
	if (text_equal(name, "SIGNAL_SIGKILL"))
		return SIGKILL;
	if (text_equal(name, "SIGNAL_SIGTERM"))
		return SIGTERM;
	return json_get_int(body, "signal");
}

int envd_signal(struct e2b_call *call, struct error *err)
{
	scoped(session) session = { 0 };
	int64_t number = signal_number(call->body);
	if (find_running(call, call->body, &session, err) < 0 ||
	    processes_signal(call->services->sessions, &call->caller, ref_of(&session), number,
			     err) < 0)
		return -1;
	return e2b_reply(call, 200, json_object());
}

int envd_resize(struct e2b_call *call, struct error *err)
{
	scoped(session) session = { 0 };
	struct terminal_size size;
	if (read_size(call->body, &size, err) < 0 ||
	    find_running(call, call->body, &session, err) < 0 ||
	    processes_resize(call->services->sessions, &call->caller, ref_of(&session), size, err) <
		    0)
		return -1;
	return e2b_reply(call, 200, json_object());
}

int envd_variables(struct e2b_call *call, struct error *err)
{
	return e2b_reply(call, 200, envd_environment(call->sandbox));
}

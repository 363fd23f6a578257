/* `airlock mcp`: MCP's stdio transport. Each line is a message, and each tool call has a fiber. */
#include <signal.h>
#include <unistd.h>

#include "base/signals.h"
#include "base/task.h"
#include "cli/commands/commands.h"
#include "cli/io/stdio.h"
#include "cli/requests/connect.h"
#include "cli/requests/sandboxes.h"
#include "command/print.h"
#include "mcp/protocol.h"

#define CALLS_MAX 64

struct call {
	struct server *server;
	struct mcp_message request;
	json_t *reply;
	struct task task;
};

struct server {
	struct mcp_session session;
	struct sandbox_flags flags;
	struct stdio stdio;
	struct semaphore output;
	struct call calls[CALLS_MAX];
	struct buffer line;
	bool line_is_too_long, has_called;
	struct fiber *main;
};

static void server_clear(struct server *server)
{
	client_free(server->session.client);
	json_decref(server->session.recipe);
	sandbox_flags_clear(&server->flags);
	stdio_clear(&server->stdio);
	buffer_clear(&server->line);
}

/* Takes `reply`. */
static void send_reply(struct server *server, json_t *reply)
{
	scoped(buffer) text = { 0 };
	json_write(reply, &text);
	json_decref(reply);
	buffer_add_text(&text, "\n");
	HOLD_SEMAPHORE(&server->output);
	struct error ignored;
	if (stdio_write(&server->stdio, STDOUT_FILENO, buffer_bytes(&text), &ignored) < 0)
		stdio_cancel(&server->stdio);
}

static void run_call(void *arg)
{
	struct call *call = arg;
	call->reply = mcp_answer(&call->server->session, &call->request);
}

static void await_call(struct call *call)
{
	int64_t began_at = now_ms();
	bool wants_progress = mcp_wants_progress(&call->request);
	struct error err;
	scoped(task) worker = { 0 };
	if (task_start(&worker, run_call, call, &err) < 0) {
		call->reply = mcp_error(call->request.id, RPC_INTERNAL_ERROR, err.text);
		return;
	}
	for (;;) {
		int64_t deadline = wants_progress ? deadline_in(MCP_PROGRESS_EVERY) : NEVER;
		if (task_await(&worker, deadline) || call->task.is_unwanted)
			return;
		send_reply(call->server, mcp_progress(&call->request, began_at));
	}
}

static void answer(void *arg)
{
	struct call *call = arg;
	await_call(call);
	json_auto_t *reply = take(call->reply);
	if (!call->task.is_unwanted)
		send_reply(call->server, json_incref(reply));
	mcp_message_clear(&call->request);
}

static void call_clear(struct call *call)
{
	task_clear(&call->task);
	mcp_message_clear(&call->request);
}

static struct call *find_idle_call(struct server *server)
{
	FOREACH(call, server->calls)
		if (!call->task.is_running)
			return call;
	return NULL;
}

/* On success, the call takes the request's contents. */
static int start_call(struct server *server, struct mcp_message *request, struct error *err)
{
	struct call *call = find_idle_call(server);
	if (!call)
		return error_set(err, ERR_BUSY, "%d tool calls are under way already", CALLS_MAX);
	if (task_start(&call->task, answer, call, err) < 0)
		return -1;
	mcp_message_clear(&call->request);
	call->server = server;
	call->request = *request;
	request->whole = NULL;
	server->has_called = true;
	return 0;
}

static void handle_request(struct server *server, struct mcp_message *request)
{
	struct error err;
	if (!text_equal(request->method, "tools/call"))
		send_reply(server, mcp_answer(&server->session, request));
	else if (start_call(server, request, &err) < 0)
		send_reply(server, mcp_error(request->id, RPC_INTERNAL_ERROR, err.text));
}

/* The only notification that has an effect is a cancellation. */
static void handle_notification(struct server *server, const struct mcp_message *notification)
{
	const json_t *cancelled = mcp_cancelled_id(notification);
	if (!cancelled)
		return;
	FOREACH(call, server->calls) {
		if (!call->task.is_running || !json_equal(call->request.id, cancelled))
			continue;
		call->request.spares_command = mcp_is_time_out(notification);
		task_cancel(&call->task);
	}
}

static void handle_message(struct server *server, struct bytes text)
{
	scoped(mcp_message) message = { 0 };
	json_t *refusal = mcp_read(text, &message);
	if (refusal)
		send_reply(server, refusal);
	else if (message.id)
		handle_request(server, &message);
	else
		handle_notification(server, &message);
}

static void extend_line(struct server *server, struct bytes piece)
{
	if (server->line.len + piece.len > MCP_MESSAGE_MAX)
		server->line_is_too_long = true;
	if (!server->line_is_too_long)
		buffer_add(&server->line, piece);
}

static void end_line(struct server *server)
{
	if (server->line_is_too_long)
		send_reply(server,
			   mcp_error(NULL, RPC_INVALID_REQUEST, "the message is over 4 MiB"));
	else if (strspn(buffer_text(&server->line), " \t\r") < server->line.len)
		handle_message(server, buffer_bytes(&server->line));
	buffer_clear(&server->line);
	server->line_is_too_long = false;
}

static int read_lines(struct server *server, struct error *err)
{
	scoped(buffer) block = { 0 };
	for (;;) {
		if (stdio_read(&server->stdio, &block, err) < 0)
			return -1;
		if (!block.len)
			break;
		struct bytes rest = buffer_bytes(&block);
		struct bytes piece;
		while (bytes_split_at(&rest, "\n", &piece)) {
			extend_line(server, piece);
			end_line(server);
		}
		extend_line(server, rest);
	}
	end_line(server);
	return 0;
}

/* Requests that came before the end of the input are still answered. */
static void read_messages(void *arg)
{
	struct server *server = arg;
	if (read_lines(server, &(struct error){ 0 }) == 0)
		FOREACH(call, server->calls)
			task_await(&call->task, NEVER);
	if (server->main)
		fiber_interrupt(server->main);
}

static int serve(struct server *server, struct error *err)
{
	struct task reader;
	server->main = fiber_self();
	signals_catch((const int[]){ SIGINT, SIGTERM, SIGHUP, 0 });
	if (task_start(&reader, read_messages, server, err) < 0)
		return -1;
	signals_next(NEVER);
	server->main = NULL;
	fiber_clear_interrupt();
	stdio_cancel(&server->stdio);
	task_clear(&reader);
	FOREACH(call, server->calls)
		task_cancel(&call->task);
	FOREACH(call, server->calls)
		call_clear(call);
	if (server->has_called)
		return mcp_session_end(&server->session, err);
	return 0;
}

static int store_secrets(struct mcp_session *session, const char *sandbox_id, struct error *err)
{
	const struct server *server = container_of(session, struct server, session);
	return policy_store_secrets(session->client, &server->flags.policy, sandbox_id, err);
}

static int open_session(struct server *server, const char *idle_timeout, struct error *err)
{
	struct mcp_session *session = &server->session;
	if (session->name && !*session->name)
		return error_set(err, ERR_INVALID, "--session needs a name");
	session->client = connect_to_server(err);
	if (!session->client)
		return -1;
	session->recipe = sandbox_body(session->client, &server->flags, err);
	if (!session->recipe)
		return -1;
	session->token = mcp_token_new(client_api_key(session->client));
	session->provision = store_secrets;
	return mcp_recipe_expire(session->recipe, idle_timeout, err);
}

int mcp_main(char **argv)
{
	scoped(server) server = { .stdio = stdio_open() };
	struct sandbox_flags *flags = &server.flags;
	const char *idle_timeout = MCP_IDLE_TIMEOUT;
	const struct flag own[] = {
		{ "template", 0, "NAME", "What to start from (default: seed)",
		  .text = &flags->template },
		{ "env", 'e', "NAME[=VALUE]", "Set a variable, or pass yours on",
		  .list = &flags->env },
		VOLUME_FLAG(flags->volumes),
		RECORD_ROWS(*flags),
		{ "session", 0, "NAME", "Keep the sandboxes at exit, for the next run of this name",
		  .text = &server.session.name },
		{ "idle-timeout", 0, "TIME",
		  "Delete a sandbox that is idle this long (default: " MCP_IDLE_TIMEOUT ")",
		  .text = &idle_timeout },
		{ 0 },
	};
	const struct usage usage = {
		.synopsis = "mcp [FLAG...]",
		.about = "Gives an agent sandboxes, as a Model Context Protocol server on standard "
			 "input\nand output. The agent cannot change what these flags say.",
		.tables = { own, SIZE_FLAGS(flags->size), POLICY_FLAGS(flags->policy) },
	};
	flags_parse(&usage, argv);
	struct error err;
	if (open_session(&server, idle_timeout, &err) < 0 || serve(&server, &err) < 0)
		return fail(&err, 1);
	return 0;
}

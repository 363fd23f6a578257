/* `airlock mcp`: MCP's stdio transport. Each line is a message, and each tool call has a fiber. */
#include <signal.h>
#include <unistd.h>

#include "base/signals.h"
#include "base/task.h"
#include "cli/commands.h"
#include "cli/connect.h"
#include "cli/sandboxes.h"
#include "cli/stdio.h"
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

static void send_reply(struct server *server, json_t *reply) /* takes it */
{
	scoped(buffer) text = { 0 };
	json_write(reply, &text);
	json_decref(reply);
	buffer_add_text(&text, "\n");
	HOLD_SEMAPHORE(&server->output);
	if (stdio_write(&server->stdio, STDOUT_FILENO, buffer_bytes(&text), &(struct error){ 0 }) <
	    0)
		stdio_cancel(&server->stdio);
}

static void work(void *arg)
{
	struct call *call = arg;
	call->reply = mcp_answer(&call->server->session, &call->request);
}

static void await_work(struct call *call)
{
	int64_t began_at = now_ms();
	bool reports = mcp_wants_progress(&call->request);
	struct error err;
	scoped(task) worker = { 0 };
	if (task_start(&worker, work, call, &err) < 0) {
		call->reply = mcp_error(call->request.id, RPC_INTERNAL_ERROR, err.text);
		return;
	}
	while (!task_await(&worker, reports ? deadline_in(MCP_PROGRESS_EVERY) : NEVER) &&
	       !call->task.is_unwanted)
		send_reply(call->server, mcp_progress(&call->request, began_at));
}

static void answer(void *arg)
{
	struct call *call = arg;
	await_work(call);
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

/* Returns NULL, or its refusal. */
static json_t *start_call(struct server *server, struct mcp_message *request)
{
	struct error err;
	error_set(&err, ERR_BUSY, "%d tool calls are under way already", CALLS_MAX);
	FOREACH(call, server->calls) {
		if (call->task.is_running)
			continue;
		if (task_start(&call->task, answer, call, &err) < 0)
			break;
		mcp_message_clear(&call->request);
		call->server = server;
		call->request = *request;
		request->whole = NULL;
		server->has_called = true;
		return NULL;
	}
	return mcp_error(request->id, RPC_INTERNAL_ERROR, err.text);
}

static void take_message(struct server *server, struct bytes text)
{
	scoped(mcp_message) message = { 0 };
	json_t *reply = mcp_read(text, &message);
	if (!reply && message.id)
		reply = text_equal(message.method, "tools/call")
				? start_call(server, &message)
				: mcp_answer(&server->session, &message);
	if (reply) {
		send_reply(server, reply);
		return;
	}
	const json_t *cancelled = message.id ? NULL : mcp_cancelled_id(&message);
	FOREACH(call, server->calls) {
		if (!cancelled || !call->task.is_running ||
		    !json_equal(call->request.id, cancelled))
			continue;
		call->request.spares_command = mcp_is_time_out(&message);
		task_cancel(&call->task);
	}
}

static void extend_line(struct server *server, struct bytes piece)
{
	server->line_is_too_long |= server->line.len + piece.len > MCP_MESSAGE_MAX;
	if (!server->line_is_too_long)
		buffer_add(&server->line, piece);
}

static void end_line(struct server *server)
{
	if (server->line_is_too_long)
		send_reply(server,
			   mcp_error(NULL, RPC_INVALID_REQUEST, "the message is over 4 MiB"));
	else if (strspn(buffer_text(&server->line), " \t\r") < server->line.len)
		take_message(server, buffer_bytes(&server->line));
	buffer_clear(&server->line);
	server->line_is_too_long = false;
}

/* Requests that came before the end of the input are still answered. */
static void read_messages(void *arg)
{
	struct server *server = arg;
	scoped(buffer) block = { 0 };
	int result;
	while ((result = stdio_read(&server->stdio, &block, &(struct error){ 0 })) == 0 &&
	       block.len) {
		struct bytes rest = buffer_bytes(&block), piece;
		while (bytes_split_at(&rest, "\n", &piece)) {
			extend_line(server, piece);
			end_line(server);
		}
		extend_line(server, rest);
	}
	if (result == 0) {
		end_line(server);
		FOREACH(call, server->calls)
			task_await(&call->task, NEVER);
	}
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
	session->recipe =
		session->client ? sandbox_body(session->client, &server->flags, err) : NULL;
	if (!session->recipe)
		return -1;
	session->token = mcp_token_new(client_api_key(session->client));
	session->furnish = store_secrets;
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

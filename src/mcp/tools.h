/* What each tool does, as calls on the native API. tools.json describes them to the agent. */
#pragma once

#include "mcp/protocol.h"

struct tool_call {
	struct mcp_session *session;
	const json_t *arguments; /* they fit the tool's schema */
	const struct mcp_message *request;
	json_t *result; /* the tool adds to it */
	int64_t began_at;
	struct id sandbox;
};

typedef int mcp_tool(struct tool_call *call, struct error *err);
mcp_tool tool_run, tool_wait, tool_read_file, tool_write_file;
mcp_tool tool_fork, tool_snapshot, tool_rollback, tool_list, tool_delete;
mcp_tool tool_history, tool_rewind, tool_diff;

/* Sets `call->sandbox` to the one that the arguments mean, and says so in the result. */
int tool_open_sandbox(struct tool_call *call, struct error *err);
struct path tool_route(const struct tool_call *call, const char *below_sandbox);

/* Starts an operation on that sandbox, waits for it, and returns the body of the 202. */
json_t *tool_operate(struct tool_call *call, const char *method, const char *below_sandbox,
		     json_t *body, struct error *err);

/* Kills the command of that request, whichever server is waiting for it. */
int tool_cancel_run(struct mcp_session *session, json_t *request_id, struct error *err);

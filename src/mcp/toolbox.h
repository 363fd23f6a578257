/* The tools as the protocol sees them: listed, and called with arguments that may be anything. */
#pragma once

#include "mcp/protocol.h"

json_t *toolbox_list(const struct mcp_session *session);

/* A tool that fails still gives a result, for the agent to read. NULL if there is no such tool. */
json_t *toolbox_call(struct mcp_session *session, const struct mcp_message *request,
		     const char *name, json_t *arguments);

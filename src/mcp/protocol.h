/* The Model Context Protocol's messages, on any transport. In the protocol's older versions a
 * client begins with an `initialize` handshake; in the newest, each request names its version. */
#pragma once

#include "mcp/session.h"

#define MCP_MESSAGE_MAX MIB(4)

enum rpc_code {
	RPC_PARSE_ERROR = -32700,
	RPC_INVALID_REQUEST = -32600,
	RPC_METHOD_NOT_FOUND = -32601,
	RPC_INVALID_PARAMS = -32602,
	RPC_INTERNAL_ERROR = -32603,
	RPC_HEADER_MISMATCH = -32020,
	RPC_UNSUPPORTED_VERSION = -32022,
};

struct mcp_message {
	json_t *whole;
	json_t *id; /* NULL unless the message is a request */
	json_t *params;
	const char *method;  /* NULL for a response */
	const char *version; /* NULL in the versions with a handshake */
	bool spares_command; /* an interrupt of this call must leave its command running */
};
void mcp_message_clear(struct mcp_message *message);

/* Parses a message. Returns NULL if it is valid, and else the error to reply with. */
json_t *mcp_read(struct bytes text, struct mcp_message *message);
json_t *mcp_cancelled_id(const struct mcp_message *message); /* borrowed; or NULL */
/* Whether a cancellation comes from the client's time-out, rather than from a user. */
bool mcp_is_time_out(const struct mcp_message *notice);

/* A request that asks for progress gets a notice this often, which counts the seconds. */
#define MCP_PROGRESS_EVERY SECONDS(2)
bool mcp_wants_progress(const struct mcp_message *request);
json_t *mcp_progress(const struct mcp_message *request, int64_t began_at);

/* The reply to a request. An interrupt ends the work. */
json_t *mcp_answer(struct mcp_session *session, const struct mcp_message *request);

bool mcp_version_has_handshake(const char *version);
bool mcp_version_known(const char *version);
json_t *mcp_refuse_version(json_t *id, const char *version);
json_t *mcp_error(json_t *id, enum rpc_code code, const char *text);

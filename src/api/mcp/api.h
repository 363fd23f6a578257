/* MCP's streamable HTTP transport, at /mcp. The tools call the native API of this same server with
 * the caller's key, so they have its rights and its way to a cluster's nodes. */
#pragma once

#include "api/services.h"
#include "http/server.h"

bool mcp_serve(struct http_call *call,
	       const struct services *services); /* false if it is not for /mcp */

/* A byte stream carried in a WebSocket's binary messages, as a `tcp` port session has it. */
#pragma once

#include "http/websocket.h"

/* WebSocket has no half close, so the text `close_stdin` ends what the client sends. A server ends
 * both ways with a close, or else only its own with `close_stdout`. */
enum tunnel_role { TUNNEL_CLIENT, TUNNEL_SERVER, TUNNEL_HALF_CLOSING_SERVER };

/* Returns once both ways have ended. */
void tunnel_run(struct websocket *socket, struct stream *stream, enum tunnel_role role);

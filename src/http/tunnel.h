/* A byte stream carried in a WebSocket's binary messages, as a `tcp` port session has it. */
#pragma once

#include "http/websocket.h"

/* Returns once both ways have ended. WebSocket has no half close, so the text `close_stdin` ends
 * what the client sends, and a close ends what the server sends. */
void tunnel_run(struct websocket *socket, struct stream *stream, bool is_client);

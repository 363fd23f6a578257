/* Streams a session's events as server-sent events. */
#pragma once

#include "api/native/request.h"

/* For a command's create that asked for the stream as its reply. False if nothing was sent. */
bool stream_new_command(struct request *request, const char *session_id, const char *token,
			json_t *command);

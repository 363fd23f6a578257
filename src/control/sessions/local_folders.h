/* Mounts a client's local folder in a sandbox. The server only carries the bytes between the guest
 * and that client (wire/share_protocol.h), and opens no path of its own. */
#pragma once

#include "control/sessions/sessions.h"

struct folder_request {
	int64_t id; /* that the client has chosen, and gives again when it reconnects */
	const char *path;
	const char *owner; /* NULL for the template's user */
	bool is_read_only;
	bool reconnects; /* so it does not wake the sandbox */
};

int local_folder_connect(struct sessions *sessions, const struct caller *caller,
			 const char *sandbox_id, const struct folder_request *request,
			 struct guest_connection *connection, struct error *err);

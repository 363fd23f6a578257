/* What this folder needs to know of the clients that are using a sandbox. control/sessions
 * implements it. */
#pragma once

#include "store/tables/sandboxes/sessions.h"

struct sandbox_clients {
	const struct sandbox_clients_ops *ops;
};

struct sandbox_clients_ops {
	/* Whether a connection to a port or to its files keeps the sandbox awake. */
	bool (*is_connected)(struct sandbox_clients *, const char *sandbox_id);
	bool (*has_reader)(struct sandbox_clients *, const struct session *);
	/* Ends the streams of processes that a rollback has taken away. */
	void (*end_streams)(struct sandbox_clients *, const char *sandbox_id);
	/* Ends the steps of processes that the sandbox no longer has. */
	void (*end_steps)(struct sandbox_clients *, const char *sandbox_id);
	/* For a sandbox that has come up, perhaps with processes that no client reads. */
	void (*note_running)(struct sandbox_clients *, const char *sandbox_id);
};

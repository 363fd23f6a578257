/* Runs a command in a sandbox for this program's own use. */
#pragma once

#include "client/client.h"

#define LACKS_TOOLS                                                                            \
	"the sandbox was started by an older release, and lacks the tools for this; stop and " \
	"start it"

struct guest_command {
	const char *const *argv;
	const char *user;                /* NULL for the template's */
	const struct byte_source *input; /* or NULL; it is sent before any output is read */
	const struct byte_sink *output;  /* or NULL */
	const char *timeout;

	/* Filled in as it runs: */
	int status;
	bool is_missing;       /* there is no such program */
	char complaints[1024]; /* the start of its standard error */
};

/* Fails only if the command could not be followed to its end. */
int guest_command_run(struct client *client, const char *sandbox_id, struct guest_command *command,
		      struct error *err);

/* Says that a command ran out of memory or disk, and names the command that gives it more. */
#pragma once

#include "client/client.h"

/* What a command's output has complained of. The guest does not report an allocation that it has
 * merely refused, nor a full disk that the command has cleared again. */
struct complaints {
	bool no_memory, no_space;
};
void complaints_note(struct complaints *complaints, struct bytes output);

struct ended_command {
	const char *sandbox_id;
	const json_t *exit; /* its process_exited event */
	struct complaints complaints;
	bool has_own_sandbox; /* which goes with it, so that there is nothing to resize */
};

/* Adds a sentence for each shortage. The sandbox's size is asked for only if there is one. */
void shortage_advise(struct client *client, const struct ended_command *command,
		     struct strings *advice);

/* Reads the file that describes a coding agent. docs/agents.md gives its format. */
#pragma once

#include "base/json.h"

struct agent {
	const char *name;
	json_t *file; /* which the others borrow from */
	const char *about, *from;
	json_t *files, *env, *keys; /* objects, or NULL */
	struct strings install, command, allow, deny;
};

/* The user's own file of that name takes precedence over the one that comes with Airlock. */
int agent_read(struct agent *agent, const char *name, struct error *err);
void agent_clear(struct agent *agent);

void agent_list_names(struct strings *names); /* sorted */

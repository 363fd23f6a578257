/* Finds or makes the sandbox in which an agent works on a checkout. */
#pragma once

#include "cli/agents/definition.h"
#include "cli/repo/upload.h"
#include "cli/requests/sandboxes.h"

struct agent_sandbox {
	/* The caller sets these. */
	struct client *client;
	const struct agent *agent;
	struct sandbox_flags *flags; /* the user's, to which the agent's needs are added */
	const struct repo_flags *repo;
	bool wants_new, rebuilds;

	struct id id;
	struct path name;
	bool is_new;
};

/* Leaves the sandbox running, with the key that this process's environment has now. */
int agent_sandbox_open(struct agent_sandbox *sandbox, struct error *err);

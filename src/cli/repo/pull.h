/* Brings a sandbox's work to a branch of the user's. Only that branch and the objects change. */
#pragma once

#include "cli/repo/checkout.h"
#include "cli/repo/workspace.h"

struct pull {
	const struct workspace *workspace;
	const struct checkout *checkout;
	const char *branch;
	uint64_t bytes_left; /* that the guest may still send */
};

/* Submodules get a branch of the same name. A line about each branch goes to standard output. */
int pull_work(struct pull *pull, const struct workspace_state *state, struct error *err);

/* airlock/NAME, or airlock/ID if the sandbox has no name that fits in a branch's. */
struct path pull_usual_branch(const char *name, const char *id);

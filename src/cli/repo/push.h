/* Sends the user's newer commits into a sandbox, which merges them. */
#pragma once

#include "cli/repo/checkout.h"
#include "cli/repo/workspace.h"

/* `revision` is NULL for HEAD, and then each submodule's HEAD goes too. A line about each
 * repository goes to standard output. */
int push_commits(const struct workspace *workspace, const struct workspace_state *state,
		 const struct checkout *checkout, const char *revision, struct error *err);

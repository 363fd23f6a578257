/* Finds the template that has an agent installed, and builds it on first use. */
#pragma once

#include "cli/agents/definition.h"
#include "cli/requests/body.h"
#include "client/client.h"

/* The template's tag is a digest of what builds it, so a changed file gives a new one. `size` is
 * that of the build's sandbox. */
int agent_template(struct client *client, const struct agent *agent, const struct size_flags *size,
		   bool rebuilds, struct path *template, struct error *err);

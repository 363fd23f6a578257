/* Finds a sandbox's history, which outlives the sandbox, and names its steps. */
#pragma once

#include "client/client.h"

/* Like find_sandbox. If no sandbox fits the name, it finds the last deleted one that did. */
int find_history(struct client *client, const char *name, struct id *id, struct error *err);

int step_from_text(const char *text, int64_t *step, struct error *err);

/* Sets a member of a request's body to a flag's step, unless `text` is NULL. */
int set_step(json_t *body, const char *key, const char *text, struct error *err);

/* Finds and stores secrets, for the `secret` commands and for --secret. */
#pragma once

#include "client/client.h"

int secrets_named(struct client *client, const char *name, json_t **secrets, struct error *err);

/* Creates a secret, or rotates the scope's one of that name. `rotation` is the body of a
 * rotation. `kind` may be NULL. */
json_t *secret_store(struct client *client, const char *name, const char *kind, json_t *scope,
		     json_t *rotation, struct error *err);

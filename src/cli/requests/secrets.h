/* Finds and stores secrets, for the `secret` commands and for --secret. */
#pragma once

#include "client/client.h"

int secrets_named(struct client *client, const char *name, json_t **secrets, struct error *err);

/* Creates a secret, or rotates the scope's one of that name. `settings` has the hosts and the rate
 * limit. */
json_t *secret_store(struct client *client, const char *name, json_t *scope, const char *value,
		     json_t *settings, struct error *err);

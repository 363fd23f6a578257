/* The hosts that a secret may be sent to. */
#pragma once

#include "store/tables/egress/secrets.h"

#define ANY_HOST "*" /* which only the server itself binds a secret to */

int secret_set_hosts(struct stored_secret *secret, const json_t *hosts, struct error *err);
bool secret_is_for_host(const struct stored_secret *secret, const char *host); /* or a wildcard */

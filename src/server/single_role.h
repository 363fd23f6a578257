/* Wires a server that is the whole installation. */
#pragma once

#include "server/parts.h"

int single_role_open(struct parts *parts, struct db *db, struct node *node,
		     const struct server_options *options, struct error *err);

/* Publishes the seed, and starts the periodic work. */
int single_role_start(struct parts *parts, const struct digest *seed, struct error *err);

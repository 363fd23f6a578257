/* Tells the user of `run` what the network policy has refused. The command itself sees a refused
 * lookup only as "could not resolve". */
#pragma once

#include "client/client.h"

void print_refusals(struct client *client, const char *sandbox_id);

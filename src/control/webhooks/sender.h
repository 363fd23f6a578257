/* Delivers events to webhooks, at least once each. Every webhook that has work gets a fiber of its
 * own, so a slow receiver delays nobody else. First attempts go in the events' order, and a
 * delivery that fails is retried apart from them. */
#pragma once

#include "control/webhooks/webhooks.h"

/* `server_id` tells this server from the others that share the database. */
int webhook_sender_start(const struct webhooks *webhooks, const char *server_id, struct error *err);

/* Byte streams to a guest's ports and its file service, carried by the one link to its agent. Each
 * has one pull and one push under way at most, so a stalled one holds up no other. They carry on
 * across a pause or a snapshot, and end with the instance. */
#pragma once

#include "net/stream.h"

struct instance;
struct node;

struct stream *local_connect(struct node *node, const char *sandbox, uint16_t port,
			     struct error *err);

/* After each greeting, so that the agent drops those whose other end is gone. */
void conduits_announce(const struct instance *instance);

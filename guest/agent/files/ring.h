/* A ring buffer of two slots that a process shares with the agent, for its output: a pipe
 * would lock once for every page. The service fills one slot while the agent sends another. On a
 * socket between them go the length of each filled slot, and a byte back for each that is free
 * again. */
#pragma once

#include <sys/types.h>

#include "base/bytes.h"

struct ring {
	uint8_t *slots;
	unsigned filled, freed; /* slots so far */
	size_t used;            /* of the slot being filled */
	struct bytes unsent;    /* of the one being taken */
};

/* The ring is to be shared with one child: open it, fork, and then keep it from later children. */
int ring_open(struct ring *ring);
void ring_keep_from_children(struct ring *ring);
/* For a process that runs already: the first returns a descriptor, which it gives to the second. */
int ring_open_for_another(struct ring *ring);
int ring_map(struct ring *ring, int memory);
void ring_clear(struct ring *ring);

/* The service's side. Both calls fail once the agent has gone. The first waits for room, or fails
 * with EAGAIN if the socket does not block. */
uint8_t *ring_room(struct ring *ring, int socket, size_t at_least, size_t *size);
int ring_publish(struct ring *ring, int socket);

/* The agent's side, which returns as read(2) does. The piece lasts until the next call. */
ssize_t ring_take(struct ring *ring, int socket, size_t most, struct bytes *piece);

/* Memory that a file service shares with the agent, for its answers: a pipe would lock once for
 * every page. The service fills one slot while the agent sends another. On a socket between them
 * go the length of each filled slot, and a byte back for each that is free again. */
#pragma once

#include <sys/types.h>

#include "base/bytes.h"

struct shelf {
	uint8_t *slots;
	unsigned filled, freed; /* slots so far */
	size_t used;            /* of the slot being filled */
	struct bytes unsent;    /* of the one being taken */
};

/* Only the next child that is forked shares it. */
int shelf_open(struct shelf *shelf);
void shelf_keep_from_children(struct shelf *shelf);
void shelf_clear(struct shelf *shelf);

/* The service's side. It blocks, and fails only once the agent has gone. */
uint8_t *shelf_room(struct shelf *shelf, int socket, size_t at_least, size_t *size);
int shelf_hand_over(struct shelf *shelf, int socket);

/* The agent's side, which returns as read(2) does. The piece lasts until the next call. */
ssize_t shelf_take(struct shelf *shelf, int socket, size_t most, struct bytes *piece);

/* Serves the daemon's requests, trusting nothing in them: a daemon that was taken over can start
 * and end cells of its own installation, and no more. */
#pragma once

#include "launcher/cgroup.h"
#include "wire/launcher_protocol.h"
#include "wire/packet.h"

struct launcher {
	unsigned slot;
	struct cgroups cgroups;
	struct buffer vmm_filter, gateway_filter, fileserver_filter;
	/* A cell's place here decides its user id. An empty id is a free place. */
	char cells[CELLS_MAX][CELL_ID_MAX + 1];
	unsigned next_index;
};

/* Takes over the cells that an earlier launcher left running. */
int launcher_open(struct launcher *launcher, unsigned slot, struct error *err);
int launcher_serve(struct launcher *launcher, const struct packet *request, struct packet *reply,
		   struct error *err);

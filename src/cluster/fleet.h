/* The cluster's nodes as they were a moment ago, and the choice of one for a sandbox. */
#pragma once

#include "cluster/placement.h"
#include "net/socket.h"

struct fleet;
struct fleet *fleet_new(struct db *db);

int fleet_refresh(struct fleet *fleet, struct error *err); /* unless it is fresh */
void fleet_forget(struct fleet *fleet);                    /* so the next refresh reads it again */
uint64_t fleet_times_forgotten(const struct fleet *fleet);

/* The members are borrowed until the caller next waits, and in order of id. */
const struct member *fleet_nodes(const struct fleet *fleet, size_t *count);
const struct member *fleet_find(const struct fleet *fleet, const char *id); /* or NULL */
bool fleet_is_live(const struct fleet *fleet, const char *id); /* known, and not lost */

int fleet_address(struct fleet *fleet, const char *id, struct endpoint *address, struct error *err);

/* As need_of, but with the sandbox's image, so that a node which has that is preferred. */
int fleet_find_need(struct fleet *fleet, const struct sandbox *sandbox, bool is_to_run,
		    struct need *need, struct error *err);

/* ERR_CAPACITY if no node will do. */
int fleet_choose(struct fleet *fleet, const struct need *need, struct shortlist *nodes,
		 struct error *err);

/* ERR_CAPACITY if the sandbox could start at that size on no node, its own included. */
int fleet_check_room_to_restart(struct fleet *fleet, const struct sandbox *sandbox,
				const struct vm_size *size, struct error *err);

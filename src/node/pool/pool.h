/* Spare machines, made before anybody asks for them. Each has its sandbox's id from the start, so
 * that a claim renames nothing, and is behind a gateway that allows nothing. Spares hold no
 * capacity: they only fill what sandboxes leave. */
#pragma once

#include "node/machine/template_cache.h"

struct pool;

/* Removes the spares of an earlier daemon, but for those that have become sandboxes. */
int pool_recover(struct host *host, bool (*is_recorded)(void *context, const char *id),
		 void *context, struct error *err);

struct pool *pool_start(struct host *host, struct template_cache *templates, struct error *err);
void pool_close(struct pool *pool); /* destroys the spares that are ready */

/* The orders replace all earlier ones. */
void pool_order(struct pool *pool, const struct spare_order *orders, size_t count);
void pool_count(const struct pool *pool, const struct spare_order *order,
		struct spare_counts *counts);

/* Moves a spare into `machine`, if there is one and the host has capacity for it. It does not
 * wait. The machine is still marked as a spare. */
bool pool_claim(struct pool *pool, const struct spare_order *order, struct machine *machine);

bool pool_give_up_one(struct pool *pool); /* destroys a spare; false if there is none */

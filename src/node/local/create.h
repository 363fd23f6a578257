/* How a sandbox comes to be on the local node: capacity is reserved or a spare is claimed, and the
 * create then starts the machine. node/node.h describes the calls. */
#pragma once

#include "node/local/table.h"
#include "node/pool/pool.h"

bool local_claim(struct sandbox_table *table, struct pool *pool, const struct spare_order *order,
		 struct id *id);
bool local_make_room(struct sandbox_table *table, struct pool *pool, const struct vm_size *size,
		     const struct strings *leaving);
int local_reserve(struct sandbox_table *table, const char *id, const struct vm_size *size,
		  struct error *err);
int local_create(struct sandbox_table *table, struct template_cache *templates, const char *id,
		 const struct node_source *source, struct error *err);

/* The local node's table of calls. Each finds the part of the node that does the work. */
#pragma once

#include "node/local/crash_logs.h"
#include "node/local/table.h"
#include "node/pool/pool.h"

struct local_node {
	struct node node;
	const char *id;
	struct host host;
	struct sandbox_table sandboxes;
	struct template_cache *templates;
	struct pool *pool;
	struct crash_logs crash_logs;
	struct digest imager; /* its bundle, once the host is ready */
};

extern const struct node_ops local_node_ops;

static inline struct local_node *local_of(struct node *node)
{
	return container_of(node, struct local_node, node);
}

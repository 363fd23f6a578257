/* What an operator sees of the nodes, and does to them. One machine is a single node that can only
 * be listed. */
#pragma once

#include "control/sandboxes/execution/runners.h"
#include "node/node.h"
#include "store/sql/db.h"

enum node_health {
	HEALTH_STARTING,
	HEALTH_READY,
	HEALTH_CORDONED,
	HEALTH_DRAINING,
	HEALTH_LOST,
	HEALTH_COUNT
};
extern const char *const node_health_names[];

/* A cordoned node gets no new sandboxes. One that drains also gives away those that it has. */
enum node_duty { DUTY_FULL, DUTY_CORDONED, DUTY_DRAINING };

/* The texts are borrowed for the visit. `vmm`, `accelerator` and `cpu` are NULL until the node is
 * ready. */
struct node_summary {
	const char *id, *name, *address, *version;
	const char *vmm, *accelerator, *cpu;
	enum node_health health;
	int64_t memory_mib, promised_mib, max_sandboxes;
	int64_t running, sandboxes; /* in memory, and in all */
	bool disk_is_low;
	int64_t seen_at;
};

typedef void node_visitor(void *context, const struct node_summary *node);

struct nodes {
	const struct nodes_ops *ops;
	const char *default_id; /* shown for a sandbox whose record names no node; may be "" */
};

struct nodes_ops {
	/* `only_id` may be NULL. */
	int (*visit)(struct nodes *, const char *only_id, node_visitor *, void *context,
		     struct error *);
	int (*set_duty)(struct nodes *, const char *id, enum node_duty, struct error *);
	int (*remove)(struct nodes *, const char *id, struct error *);
};

struct nodes *nodes_new_local(struct db *db, struct node *node, const struct runners *runners);

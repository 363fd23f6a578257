/* How sandboxes pass between this node and others. A sandbox whose record names an `archive` is
 * whole in the bucket, and only such a sandbox ever changes nodes. One machine keeps all of its
 * sandboxes, so most of its calls do nothing. */
#pragma once

#include "node/node.h"
#include "store/tables/sandboxes/sandboxes.h"

struct job;

struct handoff {
	const struct handoff_ops *ops;
	const char *node_id;      /* in the records of this node's sandboxes; "" on one machine */
	const char *why_not_here; /* the refusal for a sandbox with another node_id */
};

enum handoff_outcome { HANDOFF_FAILED = -1, HANDOFF_KEPT, HANDOFF_UNDER_WAY, HANDOFF_MOVED };

/* A `failure` ends the job's operation. After an `err`, the job is run again. */
struct handoff_ops {
	int (*check_accepting)(struct handoff *, struct error *err); /* new sandboxes */
	/* Checks that the sandbox could start at that size, once it has left its own room. */
	int (*check_room_to_restart)(struct handoff *, const struct sandbox *,
				     const struct vm_size *, struct error *err);
	/* Gives back the capacity of a create whose commit has failed. */
	void (*abandon_create)(struct handoff *, const char *sandbox_id);
	/* Fetches the files that a spare needs, and says whether they are here. */
	bool (*prepare_spare)(struct handoff *, const struct spare_order *);

	/* Inside the job's transaction: checks that the record is still as the job found it, and
	 * still this node's. */
	int (*check_held)(struct handoff *, const struct job *, struct error *err);
	/* For a sandbox that is another node's, or that has no record: drops what is here of it,
	 * and tells its node. */
	int (*disown)(struct handoff *, struct job *, struct error *err);
	/* Gives an archived sandbox to another node, if this one drains or has no room for it. */
	enum handoff_outcome (*pass_on)(struct handoff *, struct job *, const struct records *queue,
					struct error *err);

	/* These leave it to the caller to record the sandbox. */
	int (*fetch_source)(struct handoff *, const struct node_source *, struct error *failure);
	int (*fetch)(struct handoff *, const struct job *, struct error *failure);
	/* Fetches the sandbox in order to change it, after which its archive is out of date. */
	int (*take_over)(struct handoff *, struct job *, struct error *failure);
	int (*archive)(struct handoff *, struct job *,
		       struct error *failure); /* if it is at rest */
	int (*archive_snapshot)(struct handoff *, struct job *, const char *snapshot_id,
				struct error *failure);

	/* Called when the queue is empty. Archives and records what an operation could not. */
	int (*catch_up)(struct handoff *, struct job *, struct error *err);
};

extern const struct handoff_ops local_handoff_ops;
struct handoff *handoff_new_local(struct node *node);

bool handoff_holds(const struct handoff *handoff, const struct sandbox *sandbox);
/* ERR_UNAVAILABLE unless this server runs the sandbox. */
int handoff_require(const struct handoff *handoff, const struct sandbox *sandbox,
		    struct error *err);

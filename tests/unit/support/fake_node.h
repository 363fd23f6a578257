/* A node that runs nothing, but keeps the state of each sandbox as a real one would. A test can
 * make a call fail, hang or kill the server. The node is in shared memory, so it outlives a server
 * that was forked after it was made, as real cells do. */
#pragma once

#include "node/node.h"

struct fake_machine {
	char id[ID_SIZE];
	enum node_state state;
	bool holds_room;
	bool lacks_disk;
	uint64_t memory_mib, most_memory_mib; /* 0 unless a test lets its memory grow */
	char running_process[ID_SIZE];        /* a session's id, or empty */
};

struct fake_node {
	struct node node;
	struct node_ops ops;
	const struct node_owner *owner;
	struct fake_machine machines[8];

	/* Calls are named create, pause, wake, suspend, stop, kill, start, destroy, hold, clear,
	 * snapshot, rollback, grow and enforce. Each of these is such a name, or NULL. */
	const char *failing, *hanging, *crashing;
	bool crashes_after_acting;

	size_t room; /* for this many sandboxes in memory */
	bool disk_is_low;

	char calls[512]; /* their names so far, with blanks between */
	unsigned calls_under_way, most_under_way;
};

#define FAKE_CRASH_STATUS 42 /* of a server that a call has killed */

struct fake_node *fake_node_new(void);
void fake_node_free(struct fake_node *fake);

struct fake_machine *fake_node_find(struct fake_node *fake, const char *id); /* or NULL */
void fake_node_report_change(struct fake_node *fake, const char *id);

/* Ranks nodes for a sandbox, by what they last reported. No I/O. A node has the last word, so one
 * that seems full is ranked last rather than left out. */
#pragma once

#include "control/volumes/mounts.h"
#include "node/node.h"
#include "store/tables/cluster/members.h"
#include "store/tables/sandboxes/sandboxes.h"

struct need {
	struct spare_order order;     /* no size if it is not to run */
	char platform[PLATFORM_SIZE]; /* empty for any */
	bool is_new;                  /* and so may be given a spare */
	bool is_to_boot;              /* from its disk, perhaps after a resize */
	bool insists_on_room;
	const char *not_on, *prefers; /* each a node's id, or NULL */
	struct mount_needs mounts;
};

/* What another node must offer to take the sandbox over. It names no image. */
struct need need_of(const struct sandbox *sandbox, bool is_to_run);

#define SHORTLIST_MAX 3U
struct shortlist {
	struct id ids[SHORTLIST_MAX]; /* the best first */
	size_t count;
};

/* Lists the best of a few candidates. It also counts the sandbox into the best node's report, so
 * that a burst of creates does not all go there. */
void placement_rank(struct member *nodes, size_t count, const struct need *need,
		    struct shortlist *best);

bool node_has_volume_dir(const struct member *node);
bool node_takes_work(const struct member *node);
struct ceilings report_ceilings(const json_t *report);
bool report_has_room(const json_t *report, const struct vm_size *size);
bool report_allows(const json_t *report, const struct vm_size *size); /* by its ceilings */

/* On its own node, the sandbox's present room counts as free. */
bool node_has_room_to_restart(const struct member *node, const struct sandbox *sandbox,
			      const struct vm_size *size);

/* How a report names an image, and a kind of spare. */
struct id image_key_of(const char *digest);
struct id spare_key_of(const struct spare_order *order);

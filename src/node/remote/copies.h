/* Lists what a node has on its disk that the bucket may have too. */
#pragma once

#include "base/error.h"
#include "base/id.h"
#include "base/text.h"

enum copy_kind { COPY_OF_IMAGE, COPY_OF_SNAPSHOT, COPY_OF_MACHINE, COPY_AS_REFERENCE };

struct copy {
	enum copy_kind kind;
	char name[72];
	struct id owner; /* of a reference */
	uint64_t mib;    /* blocks that it shares with others count in full */
	int64_t used_at;
};

struct copies {
	struct copy *items;
	size_t count;
};
void copies_clear(struct copies *copies);

/* What is on this node: the images that have been noted, put or got, snapshots, and sandboxes'
 * folders but for spares. Each list is sorted. */
struct holdings {
	struct strings images, snapshots, sandboxes;
};
void holdings_clear(struct holdings *holdings);
/* It also drops the bases that no folder refers to. It waits. */
int holdings_list(struct holdings *holdings, struct error *err);

/* Leaves out the images that some machine or snapshot is made of, and `used_at`. It waits. */
int copies_list(struct copies *copies, struct error *err);

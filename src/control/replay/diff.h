/* Shows the files that differ between two checkpoints. The host reads no guest's file system: each
 * checkpoint's disk is booted in a small sandbox without a network, whose file service is asked. */
#pragma once

#include "control/replay/tree_diff.h"
#include "control/sandboxes/build_sandbox.h"

/* Set the first two members. */
struct differ {
	const struct build_sandboxes *sandboxes;
	struct connections *connections;
	unsigned under_way;
};

struct diff_request {
	int64_t from_step, to_step; /* the second is 0 for the present */
	struct strings paths;       /* none for all; a relative one starts at the working folder */
	bool wants_patch;
};
void diff_request_clear(struct diff_request *request);

struct diff {
	struct file_differences files;
	struct buffer patch;
	bool patch_is_cut;
};
void diff_clear(struct diff *diff);

int differ_compare(struct differ *differ, const struct caller *caller, const char *sandbox_id,
		   const struct diff_request *request, struct diff *diff, struct error *err);

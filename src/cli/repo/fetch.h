/* Brings a guest's commits into the user's repository. They are checked in a folder of their own,
 * and nothing of them stays if they are malformed, incomplete or too large. No ref changes. */
#pragma once

#include "cli/repo/checkout.h"
#include "cli/repo/workspace.h"

struct fetch {
	const struct workspace *workspace;
	const struct guest_repository *from;
	const struct checkout *into;
	struct oid previous;  /* what an earlier fetch has brought; may be empty */
	uint64_t *bytes_left; /* that the guest may still send */
};

int fetch_work(const struct fetch *fetch, struct error *err);

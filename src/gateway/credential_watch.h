/* The credentials that each open request has carried. A request is cut once one of them could not
 * go into it any more: its rule is gone, or its secret is revoked or bound elsewhere. */
#pragma once

#include "base/id.h"
#include "policy/credentials.h"

struct use {
	char name[SECRET_NAME_SIZE]; /* of the secret, or of the header that got a plain value */
	char secret_id[ID_SIZE];     /* empty for a plain value */
	uint64_t confirmed_in;       /* which review */
};

/* Zero has none. */
struct uses {
	struct request_line request;
	struct use *items;
	size_t count;
	void (*cut)(struct uses *, const struct error *why); /* it must not wait */
	struct uses *prev, *next;
};

void uses_add(struct uses *uses, const char *name, const char *secret_id);
/* There must be no wait between checking the policy that they were added under and this. */
void uses_watch(struct uses *uses);
void uses_clear(struct uses *uses);

/* At each policy from the daemon. The first does not wait, and returns whether the second, which
 * asks the daemon about each secret, has anything to do. */
bool uses_judge_again(void);
void uses_confirm(void);

void uses_cut_secrets(const struct error *why); /* every request that carries one */

/* Tracks the credentials that each open request carries. A request is cut once one of them could
 * not go into it any more: its rule is gone, or its secret is revoked or bound elsewhere. */
#pragma once

#include "base/id.h"
#include "policy/credentials.h"

struct credential_use {
	char name[SECRET_NAME_SIZE]; /* of the secret, or of the header that got a plain value */
	char secret_id[ID_SIZE];     /* empty for a plain value */
	uint64_t confirmed_in;       /* the generation in which the daemon last allowed it */
};

/* One request's credentials. To begin, set `cut` and leave the rest zero. */
struct credential_watch {
	struct request_line request;
	struct credential_use *uses;
	size_t count;
	void (*cut)(struct credential_watch *, const struct error *why); /* must not wait */
	struct credential_watch *prev, *next;
};

void credential_watch_add(struct credential_watch *watch, const char *name, const char *secret_id);
/* The caller must not have waited since it last saw that the policy that it applied is current. */
void credential_watch_start(struct credential_watch *watch, const struct request_line *request);
void credential_watch_clear(struct credential_watch *watch);

/* Cuts the requests that a new policy has no rule for, without waiting. Returns whether any of the
 * others carries a secret, which credential_watches_confirm must then ask the daemon about. */
bool credential_watches_recheck(void);
void credential_watches_confirm(void);

void credential_watches_cut_secrets(const struct error *why); /* every request that carries one */

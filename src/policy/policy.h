/* A sandbox's network policy, joined with what the operator adds to it. No I/O. */
#pragma once

#include "policy/credentials.h"

struct policy {
	unsigned references;
	json_t *source;
	bool allows_by_default, asks, intercepts;
	bool has_narrow_selectors; /* so a request may be refused on a connection that is allowed */
	struct selectors allow, deny, exempt;
	struct selectors neighbours; /* the allow rules for other sandboxes, which `allow` lacks */
	bool is_read_only;           /* only what cannot change the world passes, */
	struct selectors writable;   /* except to these */
	struct selectors *ceilings;  /* the `only` lists of its profiles */
	size_t ceiling_count;
	struct selectors eligible; /* closed ranges that a rule may open */
	struct credential_rules credentials;
};

/* `source` is {"policy": the sandbox's, "profiles": [those that apply], "eligible": [selectors]} */
struct policy *policy_parse(json_t *source, struct error *err);
struct policy *policy_hold(struct policy *policy);
void policy_release(struct policy *policy);
DEFINE_OWNED(policy, policy_release);

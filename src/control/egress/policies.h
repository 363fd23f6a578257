/* Network policies: what may be stored, and what is then enforced. */
#pragma once

#include "policy/policy.h"
#include "store/tables/sandboxes/sandboxes.h"

struct policies {
	struct db *db;
	json_t *profiles; /* the operator's, by name */
	json_t *eligible; /* selectors of the private ranges that a policy may open */
};

int policies_check_profiles(const struct policies *policies, struct error *err);

/* `sandbox` is whose it would be, or NULL for a template's. A secret that it names already is not
 * checked again, unless `policy` is the sandbox's own, as in a create. */
int policies_check(const struct policies *policies, const struct sandbox *sandbox, json_t *policy,
		   struct error *err);

/* A stored policy, joined with the operator's profiles and ranges. */
struct policy *policies_join(const struct policies *policies, json_t *policy, struct error *err);

struct policy *policies_deny_all(void); /* the caller releases it */

/* For showing: the plain value of a credential header is hidden. The second puts the values of
 * `current` back into a policy that was read, changed and sent. The caller owns either result. */
#define HIDDEN_VALUE "[hidden]"
json_t *policies_with_defaults(const json_t *policy);
json_t *policies_with_values(const json_t *policy, const json_t *current);

/* A stored policy may carry its wording: an object in which the API that has set it keeps what the
 * rules cannot tell. The wording is never enforced, is left out of what the functions above show,
 * and goes with the policy when that is replaced. The caller owns the results of the first two. */
json_t *policies_with_wording(json_t *policy, json_t *wording); /* which may be NULL */
json_t *policies_without_wording(json_t *stored);
json_t *policies_wording(const json_t *stored); /* borrowed, or NULL */

json_t *policies_made_read_only(json_t *stored, json_t *read_only); /* the caller owns the result */

/* An HTTP entity tag, with its quotes. */
struct policy_tag {
	char text[36];
};
struct policy_tag policies_tag(const json_t *policy);
int policies_check_tag(const json_t *policy, const char *expected,
		       struct error *err); /* NULL and * fit any */

/* E2B's network options as one of our policies. No I/O but the lookup of secrets. */
#pragma once

#include "api/e2b/call.h"
#include "store/tables/egress/secrets.h"
#include "store/tables/sandboxes/sandboxes.h"

#define SECRET_MARK "${e2b.secrets."

/* `options` may be NULL. The caller owns the policy. */
json_t *e2b_policy(struct e2b_call *call, const json_t *options, bool allows_internet,
		   struct error *err);

/* The options that are about what comes in. */
int e2b_check_ingress(const json_t *options, struct error *err);

/* network_view.c. The caller owns the results. Both are {egress, internet}: E2B's options, without
 * the plain values of credential headers, and its allow_internet_access. */

/* What a policy has to carry for the options to be shown as they were given; NULL if its rules tell
 * that. `internet` may be NULL. */
json_t *e2b_policy_wording(const json_t *policy, const json_t *options, json_t *internet);
/* The wording of the sandbox's policy, or else its rules in E2B's terms. */
json_t *e2b_egress_view(struct e2b_call *call, const struct sandbox *sandbox);

/* secrets.c. E2B keeps names in lower case, and the native API does not. */
int e2b_find_secret(struct e2b_call *call, const char *id_or_name, struct stored_secret *secret,
		    struct error *err);

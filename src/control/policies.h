/* Network policies: what may be stored, and what is then enforced. */
#pragma once

#include "control/control.h"
#include "policy/policy.h"
#include "store/sandboxes.h"

int policies_check_options(const struct control_options *options, struct error *err);

/* `sandbox` is whose it would be, or NULL for a template's. */
int policies_check(struct control *control, const struct sandbox *sandbox, json_t *policy,
		   struct error *err);

/* A stored policy, joined with the operator's profiles and ranges. */
struct policy *policies_join(const struct control_options *options, json_t *policy,
			     struct error *err);

json_t *policies_with_defaults(const json_t *policy); /* for showing; the caller owns it */

/* An HTTP entity tag, with its quotes. */
struct policy_tag {
	char text[36];
};
struct policy_tag policies_tag(const json_t *policy);
int policies_check_tag(const json_t *policy, const char *expected,
		       struct error *err); /* NULL and * fit any */

/* Changes a sandbox's settings: its metadata, its policies and its size. */
#pragma once

#include "control/sandboxes/resize.h"

/* What is NULL stays as it is. */
struct sandbox_update {
	json_t *metadata, *network_policy, *idle_policy;
	json_t *policy_wording; /* of `network_policy`: see control/egress/policies.h */
	const struct resize_request *resize;
	bool inherit_policy;
	const char *policy_tag; /* the update fails unless the policy still has this tag */
};

/* With a restart, `operation` is the start that ends it. */
int sandboxes_update(struct sandboxes *sandboxes, const struct caller *caller,
		     const struct idempotency *idempotency, const char *id,
		     const struct sandbox_update *update, struct operation *operation,
		     struct error *err);
int sandboxes_set_timeout(struct sandboxes *sandboxes, const struct caller *caller,
			  const struct idempotency *idempotency, const char *id,
			  const char *timeout, struct operation *operation, struct error *err);

/* All zero unless the sandbox's idle policy is a plain timeout. */
struct idle_timeout {
	int64_t after_ms;
	const char *action;
	int64_t expires_at;
};
struct idle_timeout sandboxes_timeout(struct sandboxes *sandboxes, const struct sandbox *sandbox);

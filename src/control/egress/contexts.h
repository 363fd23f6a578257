/* Each running sandbox's egress context: whose it is, its parsed policy, and its cached secrets.
 * A context that has been noted stays known while the database is unreachable. */
#pragma once

#include <uthash.h>

#include "base/fiber.h"
#include "control/common/notifier.h"
#include "control/egress/policies.h"
#include "control/egress/secret_cache.h"
#include "control/egress/traffic.h"

/* Counted, because it may be replaced or forgotten while a request waits for the database. */
struct egress_context {
	unsigned references;
	struct audit_subject who;
	struct policy *policy;
	struct secret_cache secrets;
	struct traffic_terms traffic;
	struct strings unrecorded; /* what the recording has been told that it lacks */
	int64_t requested_at;      /* when the guest last sent an HTTP request that was allowed */
	struct waitq requested;    /* is woken then */
	UT_hash_handle hh;
};

void egress_context_release(struct egress_context *context);
DEFINE_OWNED(egress_context, egress_context_release);

struct egress_contexts;
struct egress_contexts *egress_contexts_new(struct db *db, struct notifier *notifier,
					    const struct policies *policies);

/* Reads the sandbox's record if need be. The caller releases the result. */
struct egress_context *egress_contexts_get(struct egress_contexts *contexts, const char *sandbox_id,
					   struct error *err);
/* Likewise, but NULL unless the context is at hand. */
struct egress_context *egress_contexts_find(struct egress_contexts *contexts,
					    const char *sandbox_id);
bool egress_contexts_hold(struct egress_contexts *contexts, const struct egress_context *context);

/* Call one of these after each change to a sandbox's record. */
void egress_contexts_note(struct egress_contexts *contexts, const struct sandbox *sandbox);
void egress_contexts_forget(struct egress_contexts *contexts, const char *sandbox_id);

void egress_contexts_wipe_secrets(struct egress_contexts *contexts); /* of those not in use */

/* Adds NAME=PLACEHOLDER for each variable that the sandbox's policy names. */
int egress_contexts_add_placeholders(struct egress_contexts *contexts, const char *sandbox_id,
				     struct strings *env, struct error *err);

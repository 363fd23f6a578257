/* Passes each notice that this member receives to the part that it concerns. */
#pragma once

#include "cluster/fleet.h"
#include "cluster/member_calls.h"
#include "cluster/membership.h"
#include "control/egress/audit.h"
#include "control/sandboxes/operations.h"
#include "control/sandboxes/pools.h"

struct inbox {
	struct operations *operations;
	struct audit_log *audit;
	struct collector *collector;
	struct pools *pools;
	struct fleet *fleet;
	struct membership *membership;
	const struct member_token *token; /* NULL until the member has started */

	/* For the loops of this member's role to wait on. */
	struct ticker key_revoked, nodes_changed;
};

/* Serves the call if it brings notices. */
bool inbox_serve(struct inbox *inbox, struct http_call *call);

/* Passes each notice that this member receives to the part that it concerns. */
#pragma once

#include "cluster/fleet.h"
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

	/* For the loops of this member's role to wait on. */
	struct ticker key_revoked, nodes_changed;
};

/* `audience` is as for notice_send. */
int inbox_listen(struct inbox *inbox, const char *audience, struct error *err);

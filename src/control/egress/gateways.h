/* Answers a sandbox's gateway: with its policy, with certificates, for each use of a secret, and
 * with what people have approved.
 * The gateway has decided already, but its guest may have taken it over, so every request is
 * checked again here. */
#pragma once

#include "control/egress/approvals.h"
#include "control/egress/authority.h"
#include "control/egress/lending.h"

struct gateways {
	struct egress_contexts *contexts;
	const struct authority *authority;
	struct audit_log *audit;
	struct lender lender;
	struct approvals approvals;
};

/* Fills in everything of `owner` but `on_change`, `environment` and `dial_neighbour`. */
void gateways_serve(struct gateways *gateways, struct node_owner *owner);

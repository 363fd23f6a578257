/* Answers a sandbox's gateway: with its policy, with certificates, and for each use of a secret.
 * The gateway has decided already, but its guest may have taken it over, so every request is
 * checked again here. */
#pragma once

#include "control/egress/audit.h"
#include "control/egress/authority.h"
#include "control/egress/contexts.h"

struct gateways {
	struct egress_contexts *contexts;
	struct secrets *secrets;
	const struct authority *authority;
	struct audit_log *audit;
};

/* Fills in everything of `owner` but its `on_change` and its `environment`. */
void gateways_serve(struct gateways *gateways, struct node_owner *owner);

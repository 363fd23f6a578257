/* Lends a secret to a gateway for one request, if the sandbox's policy puts it there, and audits
 * that. A gateway gets a minted secret's token or signing key, and never its settings. */
#pragma once

#include "base/cipher.h"
#include "control/egress/audit.h"
#include "control/egress/contexts.h"
#include "control/egress/mint/minter.h"

struct lender {
	struct egress_contexts *contexts;
	struct secrets *secrets;
	struct minter *minter;
	struct audit_log *audit;
	struct mac signing_key; /* the last that was lent, which `lent` borrows */
};

/* These two are `lend_secret` and `confirm_secret` of struct node_owner. */
int lender_lend(struct lender *lender, const char *sandbox_id, const struct secret_order *order,
		struct lent_secret *lent, struct error *err);
int lender_confirm(struct lender *lender, const char *sandbox_id, const char *secret_id,
		   const char *host, struct error *err);

/* What all kinds of minted credential have in common. */
#pragma once

#include "base/clock.h"
#include "control/common/vault.h"
#include "control/egress/policies.h"
#include "store/tables/egress/secrets.h"

struct minted {
	struct buffer value; /* a token, or AWS's secret access key */
	struct buffer aws_key_id, aws_token;
	int64_t renew_at, usable_until; /* by the wall clock */
};
void minted_clear(struct minted *minted); /* wipes it */

/* Sets both times so that a request is not sent with a credential that expires on its way. */
void minted_set_lifetime(struct minted *minted, int64_t asked_at, int64_t expires_at);

/* Of a credential whose issuer does not say when it expires. */
#define DEFAULT_LIFETIME MINUTES(5)

/* What the server brings to minting. */
struct mint_parts {
	struct db *db;
	const struct master_key *master_key;
	const struct policies *policies;
	json_t *aws_credentials; /* the operator's, for Secrets Manager; may be NULL */
};

struct mint_order {
	const struct mint_parts *parts;
	const char *org_id, *secret_id;
	int64_t version; /* of the secret */
	json_t *settings;
};

/* A mint function waits for the network. Its errors are shown in a guest, so they hold no secret.
 */
typedef int mint_function(const struct mint_order *order, struct minted *minted, struct error *err);

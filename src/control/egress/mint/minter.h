/* Keeps the credentials that have been minted for this node's sandboxes, and renews them as they
 * are used. Minting runs in the background, so that a slow issuer holds up only those who need it.
 */
#pragma once

#include "control/egress/mint/minted.h"

struct minter;
struct minter *minter_new(const struct mint_parts *parts);

/* Never waits, and the result is borrowed until the caller does. ERR_BUSY means that minting is
 * under way. `settings` is the secret's unsealed value. */
const struct minted *minter_find(struct minter *minter, const struct stored_secret *secret,
				 struct bytes settings, struct error *err);

void minter_drop_expired(struct minter *minter);

/* Waits for the minting that is under way, whose refresh tokens would otherwise be lost. */
void minter_stop(struct minter *minter);

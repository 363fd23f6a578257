/* The state of a secret's refresh token, which an issuer may replace at each use, and may revoke
 * for good if it is sent twice. So all nodes share one row, and change it only by compare and swap:
 *
 *   1. A node marks the token as sent, durably, just before it sends it.
 *   2. It saves the next refresh token with the access token, and only then uses that.
 *
 * Other nodes wait while the mark is fresh, and then use the access token that was saved. */
#pragma once

#include "control/egress/mint/minted.h"

enum rotation { ROTATION_UNKNOWN, ROTATES, DOES_NOT_ROTATE };

struct refresh_chain {
	struct buffer row; /* as it was last read or written; empty if there is none */
	struct buffer refresh_token;
	enum rotation rotation;
	int64_t sent_at;      /* 0 unless the token has been sent, and no answer is known */
	struct minted access; /* empty if there is none for this version of the secret */
};
void refresh_chain_clear(struct refresh_chain *chain);

/* A chain goes on for as long as the secret is set with the same first token, client and issuer. */
int refresh_chain_read(const struct mint_order *order, struct refresh_chain *chain,
		       struct error *err);

/* ERR_BUSY if another node has written the row, or the secret has changed, since they were read. */
int refresh_chain_mark_sent(const struct mint_order *order, struct refresh_chain *chain,
			    struct error *err);

/* Removes the mark and saves the rest. It waits for a database that is away. */
int refresh_chain_settle(const struct mint_order *order, struct refresh_chain *chain,
			 struct error *err);

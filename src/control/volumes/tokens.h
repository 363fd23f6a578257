/* Volume tokens stand for an API key, but only towards one volume's files. They can be made again
 * at any time, and are good for as long as that key is. */
#pragma once

#include "control/accounts/caller.h"
#include "control/common/vault.h"

struct volume_token {
	char text[80];
};

struct volume_token volume_token_of(const struct master_key *key, const char *volume_id,
				    const char *key_id);
int volume_token_authenticate(struct db *db, const struct master_key *key, const char *volume_id,
			      const char *text, struct caller *caller, struct error *err);

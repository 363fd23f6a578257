/* Sandbox tokens stand for an API key, but only towards one sandbox. They can be made again
 * at any time, and are good for as long as that key is. */
#pragma once

#include "control/accounts/caller.h"
#include "control/common/vault.h"

struct sandbox_tokens;
struct sandbox_tokens *sandbox_tokens_new(struct db *db, const struct master_key *master_key);

enum sandbox_token_kind { TOKEN_FOR_EVERYTHING, TOKEN_FOR_PORTS };

struct sandbox_token {
	char text[104];
};

struct sandbox_token sandbox_token_of(const struct sandbox_tokens *tokens,
				      enum sandbox_token_kind kind, const char *sandbox_id,
				      const char *key_id);

/* Only tokens that have been issued can be searched. */
int sandbox_tokens_issue(struct sandbox_tokens *tokens, const struct caller *caller,
			 const char *sandbox_id, struct error *err);

/* Finds a TOKEN_FOR_EVERYTHING that fits: of one sandbox, or with "" of any. `fits` runs on a
 * worker thread. An interrupt ends the search. */
int sandbox_tokens_search(struct sandbox_tokens *tokens, const char *sandbox_id,
			  bool (*fits)(void *context, const struct sandbox_token *), void *context,
			  struct sandbox_token *found, struct error *err);

/* The sandbox may be gone. */
int sandbox_tokens_authenticate(struct sandbox_tokens *tokens, enum sandbox_token_kind kind,
				const char *text, struct caller *caller, struct id *sandbox_id,
				struct error *err);

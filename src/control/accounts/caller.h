/* Who is asking, and what their API key reaches. */
#pragma once

#include "store/tables/accounts/accounts.h"
#include "store/tables/sandboxes/sandboxes.h"

struct caller {
	char org_id[ID_SIZE], key_id[ID_SIZE];
	struct scope scope;
	bool admin;
};

struct caller caller_of_key(const struct api_key *key);
bool caller_reaches(const struct caller *caller, const char *org_id, const struct scope *scope);

/* Fills the empty parts of `scope` from the caller's. A scope outside that is ERR_FORBIDDEN. */
int caller_complete_scope(const struct caller *caller, struct scope *scope, struct error *err);

/* A sandbox that the caller does not reach is ERR_NOT_FOUND, like one that does not exist. */
int caller_find_sandbox(struct db *db, const struct caller *caller, const char *id,
			struct sandbox *sandbox, struct error *err);

/* ERR_UNAUTHORIZED if the key has been revoked since it made a token or opened a stream. */
int check_key_not_revoked(struct db *db, const char *key_id, struct error *err);

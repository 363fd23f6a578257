/* Approvals: the requests that wait for a person, and the answers that gateways have yet to read.
 */
#pragma once

#include "store/tables/accounts/accounts.h"

#define APPROVAL_PREFIX "apr_"

enum approval_state { APPROVAL_PENDING, APPROVAL_GRANTED, APPROVAL_REJECTED };

struct approval {
	char id[ID_SIZE], sandbox_id[ID_SIZE];
	char *sandbox_name;
	char host[254];
	int64_t port;
	char method[33], path[1025]; /* both empty for a connection */
	enum approval_state state;
	int64_t created_at, expires_at;
};

void approval_clear(struct approval *approval);
int approval_put(struct db *db, const struct approval *approval, struct error *err);
int approval_find(struct db *db, const char *id, struct approval *approval, struct error *err);

/* Which pending approvals a list shows. */
struct approval_filter {
	const char *org_id;
	const struct scope *scope;
	bool includes_admin_only;
	const char *sandbox_id; /* or "" for all */
};
int approval_list(struct db *db, const struct approval_filter *filter, const struct page *page,
		  struct records *found, struct error *err);
int approval_list_of_sandbox(struct db *db, const char *sandbox_id, struct records *found,
			     struct error *err); /* in any state, unless it has expired */

int approval_remove(struct db *db, const char *sandbox_id, const char *id, struct error *err);
int approval_remove_expired(struct db *db, const char *sandbox_id, struct error *err);
int approval_purge(struct db *db, int64_t expired_before, struct error *err);

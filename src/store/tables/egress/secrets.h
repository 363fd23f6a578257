/* Secrets, which are sealed before they get here, and the installation's own settings. */
#pragma once

#include "store/tables/accounts/accounts.h"

/* Only a plain secret is sent as it is stored. The others hold the settings to mint a value with.
 */
enum secret_kind {
	SECRET_PLAIN,
	SECRET_OAUTH2,
	SECRET_GITHUB_APP,
	SECRET_AWS,
	SECRET_AWS_SECRETS_MANAGER,
};
extern const char *const secret_kind_names[];

struct stored_secret {
	char id[ID_SIZE], org_id[ID_SIZE], name[129];
	struct scope scope;
	char sandbox_id[ID_SIZE]; /* if it is only for that sandbox and its later forks */
	json_t *hosts, *metadata;
	char *sealed;
	int64_t version;
	int64_t rate_requests, rate_seconds; /* 0 for no limit */
	int64_t created_at, updated_at;
	enum secret_kind kind;
};

void stored_secret_clear(struct stored_secret *secret);
/* Whoever adds, changes or removes an organisation's secrets holds this lock. */
struct lock_name secrets_lock_name(const char *org_id);

/* Removes the secrets that this sandbox alone holds. */
int secret_remove_of_last_holder(struct db *db, const char *org_id, const char *sandbox_id,
				 struct error *err);

int secret_put(struct db *db, const struct stored_secret *secret, struct error *err);

/* Gives the parent's own secrets to the forks that are being created from that snapshot. */
int secret_copy_to_forks(struct db *db, const char *parent_id, const char *snapshot_id,
			 struct error *err);
int secret_copy_to_sandbox(struct db *db, const char *from_id, const char *to_id,
			   struct error *err);
int secret_remove(struct db *db, const char *id, struct error *err);
int secret_find(struct db *db, const char *org_id, const char *id, struct stored_secret *secret,
		struct error *err);

/* Finds the narrowest of the secrets with that id or name whose scope contains this one. */
int secret_find_for(struct db *db, const char *org_id, const struct scope *scope,
		    const char *sandbox_id, const char *id_or_name, struct stored_secret *secret,
		    struct error *err);

/* Lists the secrets within the scope, and those whose scope contains it. `name` may be empty. */
int secret_list(struct db *db, const char *org_id, const struct scope *scope, const char *name,
		const struct page *page, struct records *secrets, struct error *err);
int secret_count(struct db *db, const char *org_id, int64_t *count, struct error *err);

int setting_put(struct db *db, const char *name, const json_t *value, struct error *err);
json_t *setting_get(struct db *db, const char *name, struct error *err); /* {} if it is not set */

/* Counts one use against the secret's rate limit, for the whole cluster: only on PostgreSQL, and in
 * no transaction. `wait_ns` is 0 if it is granted. */
int secret_take_turn(struct db *db, const struct stored_secret *secret, int64_t *wait_ns,
		     struct error *err);

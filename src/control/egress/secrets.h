/* Secrets as callers see them: they go in, and only a gateway gets them out. A key changes those
 * within its scope, and sees also those that its sandboxes could use. */
#pragma once

#include "control/accounts/idempotency.h"
#include "control/common/vault.h"
#include "control/egress/secret_hosts.h"
#include "control/egress/secret_sync.h"
#include "control/egress/secret_usage.h"
#include "store/tables/egress/secrets.h"

struct secrets {
	struct db *db;
	const struct master_key *master_key;
	struct secret_usage *usage;
	struct secret_sync *sync;
	bool has_aws_credentials; /* the operator's, with which Secrets Manager is read */
};

struct secret_request {
	const char *value; /* of a plain secret */
	json_t *settings;  /* of any other */
	json_t *hosts;     /* in a rotation, NULL keeps them */
	json_t *metadata;  /* likewise */
	bool sets_rate;
	int64_t rate_requests, rate_seconds; /* both 0 for no limit */
	/* Only for a new one. */
	enum secret_kind kind;
	const char *name, *sandbox_id;
	struct scope scope;
	bool is_for_any_host; /* that a policy names */
};

int secrets_create(struct secrets *secrets, const struct caller *caller,
		   const struct idempotency *idempotency, const struct secret_request *request,
		   struct stored_secret *secret, struct error *err);
int secrets_rotate(struct secrets *secrets, const struct caller *caller, const char *id,
		   const struct secret_request *request, struct stored_secret *secret,
		   struct error *err);

enum revocation { EVEN_IF_USED, ONLY_IF_UNUSED };
int secrets_revoke(struct secrets *secrets, const struct caller *caller, const char *id,
		   enum revocation how, struct error *err);

int secrets_get(struct secrets *secrets, const struct caller *caller, const char *id,
		struct stored_secret *secret, struct error *err);
/* Finds the secret that this id or name would mean in a sandbox of the caller's own scope. */
int secrets_resolve(struct secrets *secrets, const struct caller *caller, const char *id_or_name,
		    struct stored_secret *secret, struct error *err);
int secrets_list(struct secrets *secrets, const struct caller *caller, const char *name,
		 const struct page *page, struct records *found, struct error *err);

int secret_check_value(const char *value, struct error *err); /* that it can go into a header */
int secret_unseal(const struct master_key *key, const struct stored_secret *secret,
		  struct buffer *value, struct error *err);

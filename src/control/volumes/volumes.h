/* Volumes as callers see them. As with secrets, a key changes those within its scope, and sees also
 * those that its sandboxes could mount. It may use the files of every volume that it sees. */
#pragma once

#include "control/accounts/idempotency.h"
#include "control/volumes/keeper.h"

struct volumes {
	struct db *db;
	struct volume_keeper *keeper;
};

struct volume_request {
	const char *name; /* NULL gives it its id for a name */
	int64_t size_mib; /* 0 for no limit */
	struct scope scope;
};

/* Both are done when they return. `operation` is for SPACE's clients, which expect one. */
int volumes_create(struct volumes *volumes, const struct caller *caller,
		   const struct idempotency *idempotency, const struct volume_request *request,
		   struct operation *operation, struct error *err);
int volumes_delete(struct volumes *volumes, const struct caller *caller,
		   const struct idempotency *idempotency, const char *id_or_name,
		   struct operation *operation, struct error *err);

int volumes_resize(struct volumes *volumes, const struct caller *caller, const char *id_or_name,
		   int64_t size_mib, struct volume *volume, struct error *err);

/* A name means what it would in a sandbox of the caller's own scope. */
int volumes_get(struct volumes *volumes, const struct caller *caller, const char *id_or_name,
		struct volume *volume, struct error *err);
int volumes_list(struct volumes *volumes, const struct caller *caller, const char *name,
		 const struct page *page, struct records *found, struct error *err);
/* Lists the first of the caller's sandboxes that have it mounted. */
int volumes_list_users(struct volumes *volumes, const struct caller *caller,
		       const struct volume *volume, struct strings *sandbox_ids, struct error *err);

/* The audit log on disk. Each sandbox has two shares of it, one for its uses of secrets and one
 * for the rest, and a share that grows too large loses only its own oldest records. */
#pragma once

#include "store/accounts.h"

struct audit_subject {
	char org_id[ID_SIZE], sandbox_id[ID_SIZE], key_id[ID_SIZE];
	struct scope scope;
	char name[257]; /* the sandbox's, which the log outlives */
};

struct audit_record {
	char id[ID_SIZE];
	struct audit_subject who;
	int64_t of_secret;
	char kind[8], decision[8], host[256], method[40], path[208], rule[288], reason[408];
	char secret_id[ID_SIZE], secret_name[129];
	int64_t port, events, created_at;
};

struct audit_limits {
	int64_t per_share, in_all;
};

/* The records are one sandbox's. */
int audit_append(struct db *db, const struct audit_record *const *records, size_t count,
		 const struct audit_limits *limits, struct error *err);
int audit_trim(struct db *db, const struct audit_limits *limits,
	       struct error *err); /* the largest shares first */
int audit_purge(struct db *db, int64_t last_written_before, struct error *err);

/* What is NULL is not filtered by. */
struct audit_filter {
	const char *sandbox_id, *kind, *decision, *host, *secret;
	bool newest_first;
};

int audit_list(struct db *db, const char *org_id, const struct scope *scope,
	       const struct audit_filter *filter, const struct page *page, struct records *records,
	       struct error *err);
int audit_newest_id(struct db *db, struct strings *id, struct error *err);

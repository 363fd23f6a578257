/* The audit log's records, and searching them. */
#pragma once

#include "store/tables/accounts/accounts.h"

struct audit_subject {
	char org_id[ID_SIZE], sandbox_id[ID_SIZE], key_id[ID_SIZE];
	struct scope scope;
	char name[257]; /* the sandbox's, which the log outlives */
	int64_t step;   /* of its history, that was under way or came last; 0 if that is unknown */
};

/* A sandbox's records fall into shares, each with its own bound, so that a flood of one sort
 * crowds out no other. The numbers are stored. */
enum audit_share {
	AUDIT_TRAFFIC,
	AUDIT_SECRETS, /* uses that were allowed */
	AUDIT_ALLOWED_SUMMARIES,
	AUDIT_SECRET_SUMMARIES,
	AUDIT_DENIED_SUMMARIES,
	AUDIT_SHARE_COUNT,
};

/* A record stands for `events` events, from `created_at` to `last_at`. */
struct audit_record {
	char id[ID_SIZE];
	struct audit_subject who;
	int64_t share;
	char kind[8], decision[8], host[256], method[40], path[208], rule[288], reason[408];
	char secret_id[ID_SIZE], secret_name[129];
	int64_t port, events, created_at;
	int64_t last_at;           /* 0 in records of release 0.1.0 */
	int64_t dropped;           /* a bit for each `enum audit_detail` that was not kept */
	struct digest summary_key; /* of a summary: what its events have in common */
};
extern const struct table audit_table;

/* A member that is NULL or 0 lets every record through. */
struct audit_filter {
	const char *sandbox_id, *kind, *decision, *host, *secret;
	const char *sandbox;                 /* its name, or either end of its id */
	const char *newer_than, *older_than; /* records' ids */
	int64_t since, step;
	bool newest_first;
};

int audit_list(struct db *db, const char *org_id, const struct scope *scope,
	       const struct audit_filter *filter, const struct page *page, struct records *records,
	       struct error *err);
/* Lists a sandbox's records of the steps from `first` to `last`, by step and then by time, and of
 * each step at most `per_step`. Lookups that were allowed are left out. */
int audit_list_of_steps(struct db *db, const char *sandbox_id, int64_t first, int64_t last,
			size_t per_step, struct records *records, struct error *err);
int audit_newest_id(struct db *db, struct id *id, struct error *err); /* "" if there is none */

/* The servers of a cluster, and what each last said of itself. Only on PostgreSQL, whose clock is
 * the one that leases go by. */
#pragma once

#include "base/id.h"
#include "store/sql/table.h"

enum role { ROLE_API, ROLE_NODE };
extern const char *const role_names[];

struct member {
	char id[ID_SIZE], name[65], address[272], version[32];
	enum role role;
	int64_t is_lost, is_draining, is_cordoned, seen_at;
	int64_t joined_at; /* tells one process with this id from another */
	json_t *report;
};

void member_clear(struct member *member);
int member_find(struct db *db, const char *id, struct member *member, struct error *err);

/* Lists the members by id. */
int member_list(struct db *db, enum role role, struct records *members, struct error *err);

/* The member's sandboxes are left without a node. */
int member_remove(struct db *db, const char *id, struct error *err);

/* Adds a member, or takes back one that was lost. One that was draining goes on doing so. */
int member_enter(struct db *db, const struct member *member, struct error *err);
/* Stores `is_draining` and `is_cordoned`. */
int member_store_duty(struct db *db, const struct member *member, struct error *err);

/* These need no transaction, so that a busy cluster loses no node. A renewal stores the report and
 * reads the duty; for a member that is lost, removed or replaced it is ERR_NOT_FOUND. */
int member_renew(struct db *db, struct member *member, struct error *err);
int member_give_up(struct db *db, const char *id, struct error *err);
int members_expire(struct db *db, int64_t lease_ms, struct strings *lost_names, struct error *err);

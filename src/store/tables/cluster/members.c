#include "store/tables/cluster/members.h"

#define NOW_MS "CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT)"

const char *const role_names[] = { "api", "node", NULL };

static const struct column member_columns[] = {
	{ "id", COLUMN_ARRAY, MEMBER(member, id) },
	{ "role", COLUMN_ENUM, MEMBER(member, role), role_names },
	{ "name", COLUMN_ARRAY, MEMBER(member, name) },
	{ "address", COLUMN_ARRAY, MEMBER(member, address) },
	{ "version", COLUMN_ARRAY, MEMBER(member, version) },
	{ "is_lost", COLUMN_INT, MEMBER(member, is_lost) },
	{ "is_draining", COLUMN_INT, MEMBER(member, is_draining) },
	{ "is_cordoned", COLUMN_INT, MEMBER(member, is_cordoned) },
	{ "joined_at", COLUMN_INT, MEMBER(member, joined_at) },
	{ "seen_at", COLUMN_INT, MEMBER(member, seen_at) },
	{ "report", COLUMN_JSON, POINTER(member, report) },
};
static const struct table member_table = TABLE("members", "node", member);

void member_clear(struct member *member)
{
	table_clear_record(&member_table, member);
}

int member_find(struct db *db, const char *id, struct member *member, struct error *err)
{
	return table_find(db, &member_table, "WHERE id = $1", PARAMS(TEXT(id)), member, err);
}

int member_list(struct db *db, enum role role, struct records *members, struct error *err)
{
	return table_list(db, &member_table, "WHERE role = $1 ORDER BY id",
			  PARAMS(TEXT(role_names[role])), members, err);
}

int member_remove(struct db *db, const char *id, struct error *err)
{
	if (db_execute(db,
		       "UPDATE sandboxes SET node_id = NULL, updated_at = updated_at + 1 "
		       "WHERE node_id = $1",
		       PARAMS(TEXT(id)), err) < 0)
		return -1;
	return db_execute(db, "DELETE FROM members WHERE id = $1", PARAMS(TEXT(id)), err);
}

int member_enter(struct db *db, const struct member *member, struct error *err)
{
	scoped(buffer) report = { 0 };
	json_write(member->report, &report);
	return db_execute(db,
			  "INSERT INTO members VALUES ($1, $2, $3, $4, $5, 0, 0, $7, " NOW_MS
			  ", $6, 0) "
			  "ON CONFLICT (id) DO UPDATE SET name = $3, address = $4, version = $5, "
			  "is_lost = 0, joined_at = $7, seen_at = excluded.seen_at, report = $6",
			  PARAMS(TEXT(member->id), TEXT(role_names[member->role]),
				 TEXT(member->name), TEXT(member->address), TEXT(member->version),
				 TEXT(buffer_text(&report)), INT(member->joined_at)),
			  err);
}

int member_store_duty(struct db *db, const struct member *member, struct error *err)
{
	return db_execute(
		db, "UPDATE members SET is_draining = $2, is_cordoned = $3 WHERE id = $1",
		PARAMS(TEXT(member->id), INT(member->is_draining), INT(member->is_cordoned)), err);
}

struct renewal {
	struct member *member;
	bool is_done;
};

static int read_duty(void *context, const struct value *columns, struct error *err)
{
	struct renewal *renewal = context;
	renewal->member->is_draining = columns[0].number;
	renewal->member->is_cordoned = columns[1].number;
	renewal->is_done = true;
	return 0;
}

int member_renew(struct db *db, struct member *member, struct error *err)
{
	scoped(buffer) report = { 0 };
	struct renewal renewal = { member };
	json_write(member->report, &report);
	if (db_query(db,
		     "UPDATE members SET seen_at = " NOW_MS ", report = $2 "
		     "WHERE id = $1 AND is_lost = 0 AND joined_at = $3 "
		     "RETURNING is_draining, is_cordoned",
		     PARAMS(TEXT(member->id), TEXT(buffer_text(&report)), INT(member->joined_at)),
		     read_duty, &renewal, err) < 0)
		return -1;
	if (!renewal.is_done)
		return error_set(err, ERR_NOT_FOUND, "the cluster has given this member up");
	return 0;
}

int member_give_up(struct db *db, const char *id, struct error *err)
{
	return db_execute(db, "UPDATE members SET is_lost = 1 WHERE id = $1", PARAMS(TEXT(id)),
			  err);
}

int members_expire(struct db *db, int64_t lease_ms, struct strings *lost_names, struct error *err)
{
	return db_texts(db,
			"WITH gone AS (DELETE FROM members WHERE role = 'api' AND seen_at < " NOW_MS
			" - $1) "
			"UPDATE members SET is_lost = 1 WHERE role = 'node' AND is_lost = 0 "
			"AND seen_at < " NOW_MS " - $1 RETURNING name",
			PARAMS(INT(lease_ms)), lost_names, err);
}

#include "store/tables/sandboxes/sessions.h"

#define HAS_PROCESS "kind IN ('process', 'terminal')"
#define MAY_RUN "(" HAS_PROCESS " AND state IN ('attaching', 'open'))"

const char *const session_kind_names[] = { "process", "terminal", "file_watch",
					   "port",    "protocol", NULL };
const char *const session_state_names[] = {
	"pending", "attaching", "open", "closed", "failed", NULL
};

static const struct column session_columns[] = {
	{ "id", COLUMN_ARRAY, MEMBER(session, id) },
	{ "sandbox_id", COLUMN_ARRAY, MEMBER(session, sandbox_id) },
	{ "key_id", COLUMN_ARRAY, MEMBER(session, key_id) },
	{ "state", COLUMN_ENUM, MEMBER(session, state), session_state_names },
	{ "cwd", COLUMN_TEXT, POINTER(session, cwd) },
	{ "user_name", COLUMN_TEXT, POINTER(session, user) },
	{ "timeout_ms", COLUMN_INT, MEMBER(session, timeout_ms) },
	{ "interactive", COLUMN_INT, MEMBER(session, interactive) },
	{ "pid", COLUMN_INT, MEMBER(session, pid) },
	{ "failure", COLUMN_TEXT, POINTER(session, failure) },
	{ "failure_reason", COLUMN_TEXT, POINTER(session, failure_reason) },
	{ "token_digest", COLUMN_ARRAY, MEMBER(session, token_digest.hex) },
	{ "token_expires_at", COLUMN_INT, MEMBER(session, token_expires_at) },
	{ "created_at", COLUMN_INT, MEMBER(session, created_at) },
	{ "updated_at", COLUMN_INT, MEMBER(session, updated_at) },
	{ "kind", COLUMN_ENUM, MEMBER(session, kind), session_kind_names },
	{ "socket_stdin", COLUMN_INT, MEMBER(session, socket_stdin) },
	{ "pty_columns", COLUMN_INT, MEMBER(session, columns) },
	{ "pty_rows", COLUMN_INT, MEMBER(session, rows) },
	{ "port", COLUMN_INT, MEMBER(session, port) },
	{ "protocol", COLUMN_ENUM, MEMBER(session, protocol), port_protocol_names },
	{ "path", COLUMN_TEXT, POINTER(session, path) },
	{ "is_recursive", COLUMN_INT, MEMBER(session, is_recursive) },
	{ "attaches", COLUMN_INT, MEMBER(session, attaches) },
	{ "last_seq", COLUMN_INT, MEMBER(session, last_seq) },
	{ "revoked_at", COLUMN_INT, MEMBER(session, revoked_at) },
	/* These are last, to be left out below. */
	{ "argv", COLUMN_JSON, POINTER(session, argv) },
	{ "env", COLUMN_SEALED_JSON, POINTER(session, env) },
};
static const struct table sessions =
	TABLE("sessions", "process or session", session, .further_key_columns = 1);
static const struct table sessions_without_commands = { "sessions", "process or session",
							sizeof(struct session), session_columns,
							COUNT(session_columns) - 2 };

void session_clear(struct session *session)
{
	table_clear_record(&sessions, session);
}

int session_put(struct db *db, const struct session *session, struct error *err)
{
	return table_put(db, &sessions, session, err);
}

int session_find(struct db *db, const char *sandbox_id, const char *id, struct session *session,
		 struct error *err)
{
	return table_find(db, &sessions, "WHERE sandbox_id = $1 AND id = $2",
			  PARAMS(TEXT(sandbox_id), TEXT(id)), session, err);
}

int session_find_by_token(struct db *db, const char *digest, struct session *session,
			  struct error *err)
{
	return table_find(db, &sessions, "WHERE token_digest = $1", PARAMS(TEXT(digest)), session,
			  err);
}

int session_find_by_pid(struct db *db, const char *sandbox_id, int64_t pid, struct session *session,
			struct error *err)
{
	return table_find(
		db, &sessions,
		"WHERE sandbox_id = $1 AND pid = $2 AND pid <> 0 ORDER BY created_at DESC LIMIT 1",
		PARAMS(TEXT(sandbox_id), INT(pid)), session, err);
}

int session_list(struct db *db, const char *sandbox_id, const char *kind, const struct page *page,
		 struct records *found, struct error *err)
{
	return table_list(
		db, &sessions_without_commands,
		"WHERE sandbox_id = $1 AND ($2 = '' OR kind = $2) AND id > $3 ORDER BY id LIMIT $4",
		PARAMS(TEXT(sandbox_id), TEXT(kind), TEXT(page->after), INT(page->limit)), found,
		err);
}

int session_revoked_at(struct db *db, const char *sandbox_id, const char *id, int64_t *when,
		       struct error *err)
{
	return db_number(db,
			 "SELECT max(revoked_at) FROM sessions WHERE sandbox_id = $1 AND id = $2",
			 PARAMS(TEXT(sandbox_id), TEXT(id)), when, err);
}

int session_count_pending(struct db *db, const char *sandbox_id, int64_t token_good_at,
			  int64_t *count, struct error *err)
{
	return db_number(db,
			 "SELECT count(*) FROM sessions WHERE sandbox_id = $1 "
			 "AND (state = 'pending' OR port <> 0) "
			 "AND revoked_at = 0 AND token_expires_at > $2",
			 PARAMS(TEXT(sandbox_id), INT(token_good_at)), count, err);
}

int session_count(struct db *db, const char *sandbox_id, int64_t *count, struct error *err)
{
	return db_number(db, "SELECT count(*) FROM sessions WHERE sandbox_id = $1",
			 PARAMS(TEXT(sandbox_id)), count, err);
}

int session_count_open(struct db *db, const char *sandbox_id, int64_t *count, struct error *err)
{
	return db_number(db, "SELECT count(*) FROM sessions WHERE sandbox_id = $1 AND " MAY_RUN,
			 PARAMS(TEXT(sandbox_id)), count, err);
}

int session_forget_env(struct db *db, const char *sandbox_id, const char *id, struct error *err)
{
	return db_execute(db, "UPDATE sessions SET env = '{}' WHERE sandbox_id = $1 AND id = $2",
			  PARAMS(TEXT(sandbox_id), TEXT(id)), err);
}

int session_remove(struct db *db, const char *sandbox_id, const char *id, struct error *err)
{
	return db_execute(db, "DELETE FROM sessions WHERE sandbox_id = $1 AND id = $2",
			  PARAMS(TEXT(sandbox_id), TEXT(id)), err);
}

int session_copy_open(struct db *db, const char *from_id, const char *to_id, struct error *err)
{
	return db_execute(
		db,
		"INSERT INTO sessions SELECT id, $2, key_id, state, argv, env, cwd, user_name, "
		"timeout_ms, interactive, pid, NULL, NULL, substr($2 || id, 5, 64), 0, created_at, "
		"updated_at, kind, socket_stdin, pty_columns, pty_rows, port, protocol, path, "
		"is_recursive, attaches, last_seq, revoked_at "
		"FROM sessions WHERE sandbox_id = $1 AND " MAY_RUN
		" ON CONFLICT (id, sandbox_id) DO UPDATE "
		"SET state = excluded.state, pid = excluded.pid, last_seq = excluded.last_seq",
		PARAMS(TEXT(from_id), TEXT(to_id)), err);
}

int session_remove_all(struct db *db, const char *owner_id, struct error *err)
{
	return db_execute(db, "DELETE FROM sessions WHERE sandbox_id = $1", PARAMS(TEXT(owner_id)),
			  err);
}

int session_list_old(struct db *db, const char *sandbox_id, int64_t now, size_t spared,
		     struct strings *ids, struct error *err)
{
	return db_texts(db,
			"SELECT id FROM sessions WHERE sandbox_id = $1 AND (" HAS_PROCESS
			" AND state <> 'pending' OR revoked_at <> 0 OR "
			"token_expires_at < $2) ORDER BY id DESC LIMIT 100000 OFFSET $3",
			PARAMS(TEXT(sandbox_id), INT(now), INT(spared)), ids, err);
}

int session_purge(struct db *db, int64_t updated_before, struct error *err)
{
	return db_purge(db, "sessions", "NOT " MAY_RUN " AND updated_at < $1", INT(updated_before),
			err);
}

int session_purge_all(struct db *db, const char *owner_id, struct error *err)
{
	return db_purge(db, "sessions", "sandbox_id = $1", TEXT(owner_id), err);
}

/* Sessions: what was asked for, and the token that opens it. */
#pragma once

#include "store/tables/accounts/accounts.h"
#include "store/tables/sandboxes/ports.h"

/* A session is attaching from just before its command is sent to the guest until it answers. */
enum session_state {
	SESSION_PENDING,
	SESSION_ATTACHING,
	SESSION_OPEN,
	SESSION_CLOSED,
	SESSION_FAILED
};
extern const char *const session_state_names[];

enum session_kind {
	SESSION_PROCESS,
	SESSION_TERMINAL,
	SESSION_FILE_WATCH,
	SESSION_PORT,
	SESSION_PROTOCOL
};
extern const char *const session_kind_names[];

struct session {
	char id[ID_SIZE], sandbox_id[ID_SIZE];
	char key_id[ID_SIZE]; /* the token is good only while this API key is */
	enum session_kind kind;
	enum session_state state;
	json_t *argv, *env;
	char *cwd, *user;
	int64_t timeout_ms, pid;
	int64_t interactive;   /* its input stays open */
	int64_t socket_stdin;  /* its input stays open if a WebSocket starts it */
	int64_t columns, rows; /* of its terminal, if it has one */
	int64_t port;
	enum port_protocol protocol;
	char *path; /* that it watches, percent-encoded */
	int64_t is_recursive;
	int64_t attaches, last_seq; /* how many readers it has had, and how far the last one got */
	char *failure, *failure_reason; /* why it could not start */
	struct digest token_digest;
	int64_t token_expires_at, created_at, updated_at, revoked_at;
	bool starts_at_once; /* of one that is being created; not stored */
};

static inline bool session_has_process(const struct session *session)
{
	return session->kind == SESSION_PROCESS || session->kind == SESSION_TERMINAL;
}

static inline bool session_has_port(const struct session *session)
{
	return session->kind == SESSION_PORT || session->kind == SESSION_PROTOCOL;
}

void session_clear(struct session *session);
int session_put(struct db *db, const struct session *session, struct error *err);
int session_find(struct db *db, const char *sandbox_id, const char *id, struct session *session,
		 struct error *err);
int session_find_by_token(struct db *db, const char *digest, struct session *session,
			  struct error *err);
int session_find_by_pid(struct db *db, const char *sandbox_id, int64_t pid, struct session *session,
			struct error *err); /* the newest */

/* Lists sessions without `argv` and `env`, which may be long. */
int session_list(struct db *db, const char *sandbox_id, const char *kind, const struct page *page,
		 struct records *found, struct error *err);
int session_revoked_at(struct db *db, const char *sandbox_id, const char *id, int64_t *when,
		       struct error *err);
int session_count_pending(struct db *db, const char *sandbox_id, int64_t token_good_at,
			  int64_t *count, struct error *err);

int session_count(struct db *db, const char *sandbox_id, int64_t *count, struct error *err);
int session_count_open(struct db *db, const char *sandbox_id, int64_t *count, struct error *err);
int session_forget_env(struct db *db, const char *sandbox_id, const char *id, struct error *err);
int session_remove(struct db *db, const char *sandbox_id, const char *id, struct error *err);

/* A snapshot keeps the sessions of the processes in its memory, in a sandbox's place. No token
 * opens a copy. */
int session_copy_open(struct db *db, const char *from_id, const char *to_id, struct error *err);
int session_remove_all(struct db *db, const char *owner_id, struct error *err);

/* Lists the sessions that no token can still start, but for the newest `spared`. */
int session_list_old(struct db *db, const char *sandbox_id, int64_t now, size_t spared,
		     struct strings *ids, struct error *err);

/* A session whose process may still run is kept. */
int session_purge(struct db *db, int64_t updated_before, struct error *err);

/* Removes all the sessions of a sandbox or a snapshot, in short transactions of its own. Call it
 * before the transaction that removes their owner. */
int session_purge_all(struct db *db, const char *owner_id, struct error *err);

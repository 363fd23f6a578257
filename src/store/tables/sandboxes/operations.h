/* The queue of changes to sandboxes, and the records of requests that must not run twice. */
#pragma once

#include "store/tables/accounts/accounts.h"

enum verb {
	VERB_CREATE,
	VERB_DELETE,
	VERB_PAUSE,
	VERB_RESUME,
	VERB_SUSPEND,
	VERB_RESTORE,
	VERB_WAKE,
	VERB_STOP,
	VERB_KILL,
	VERB_START,
	VERB_UPDATE,
	VERB_FORK,
	VERB_SNAPSHOT,
	VERB_CHECKPOINT,
	VERB_ROLLBACK,
	VERB_ENABLE_SNAPSHOTS,
	VERB_DISABLE_SNAPSHOTS,
	VERB_RESIZE,
	VERB_MOUNT,
	VERB_UNMOUNT,
	VERB_MONITOR, /* only ever recorded: a change of state that nothing asked for */
	VERB_COUNT,
};
extern const char *const verb_names[];

enum operation_state {
	OPERATION_QUEUED,
	OPERATION_RUNNING,
	OPERATION_SUCCEEDED,
	OPERATION_FAILED,
	OPERATION_EXPIRED,
};
extern const char *const operation_state_names[];

/* The create or the delete of a volume is recorded too, with that volume's id for a sandbox's. */
struct operation {
	char id[ID_SIZE], org_id[ID_SIZE], sandbox_id[ID_SIZE];
	struct scope scope; /* its sandbox's */

	int64_t place; /* in its sandbox's queue */
	enum verb verb;
	enum operation_state state;
	int64_t attempts;
	int64_t automatic;
	char key_id[ID_SIZE];                  /* that asked for it, if one did */
	char snapshot_id[ID_SIZE];             /* that it takes or needs */
	char first_state[16], final_state[16]; /* its sandbox's */
	char error_code[32], error_message[512];
	int64_t created_at, started_at, completed_at, updated_at;
};

int operation_put(struct db *db, const struct operation *operation, struct error *err);
int operation_find(struct db *db, const char *id, struct operation *operation, struct error *err);
int operation_list_unfinished(struct db *db, const char *sandbox_id, struct records *operations,
			      struct error *err); /* in order */
int operation_find_last(struct db *db, const char *sandbox_id, struct operation *operation,
			struct error *err);
int operation_list_from(struct db *db, const char *org_id, const struct scope *scope,
			const char *sandbox_id, int64_t place, struct records *operations,
			struct error *err);
int operation_list_creates_from(struct db *db, const char *snapshot_id, struct records *operations,
				struct error *err);
int operation_set_arguments(struct db *db, const char *id, const json_t *arguments,
			    struct error *err);
json_t *operation_arguments(struct db *db, const char *id, struct error *err);
int operation_next_place(struct db *db, const char *sandbox_id, int64_t *place, struct error *err);
int operation_purge(struct db *db, int64_t completed_before, struct error *err);

struct idempotency_record {
	struct digest id;          /* of the organisation, the route and the idempotency key */
	struct digest fingerprint; /* of the request */
	char result_id[ID_SIZE];   /* the operation or session that it made */
	int64_t created_at;
};

int idempotency_record_put(struct db *db, const struct idempotency_record *record,
			   struct error *err);
int idempotency_record_find(struct db *db, const char *id, struct idempotency_record *record,
			    struct error *err);
int idempotency_record_purge(struct db *db, int64_t created_before, struct error *err);

/* Sandboxes' records: what each was asked to be, its state, and where it is. */
#pragma once

#include "store/tables/accounts/accounts.h"

enum sandbox_state {
	SANDBOX_CREATING,
	SANDBOX_RUNNING,
	SANDBOX_PAUSING,
	SANDBOX_PAUSED,
	SANDBOX_RESUMING,
	SANDBOX_SUSPENDING,
	SANDBOX_SUSPENDED,
	SANDBOX_RESTORING,
	SANDBOX_STOPPING,
	SANDBOX_STOPPED,
	SANDBOX_STARTING,
	SANDBOX_FAILED,
	SANDBOX_DELETING,
	SANDBOX_DELETED,
	SANDBOX_STATE_COUNT,
};
extern const char *const sandbox_state_names[];

enum sandbox_kind {
	SANDBOX_OF_USER,
	SANDBOX_OF_BUILD, /* it never outlives its build or its diff, or leaves their node */
};

struct resources {
	int64_t vcpu, memory_mib, disk_mib;
};

#define PLATFORM_SIZE 112
/* A member that a stored network policy may have beside its rules: see control/egress/policies.h.
 */
#define POLICY_WORDING "wording"

struct sandbox {
	char id[ID_SIZE], org_id[ID_SIZE];
	struct scope scope;
	char key_id[ID_SIZE]; /* that created it */
	char *name;
	enum sandbox_kind kind;
	int64_t is_admin_only; /* it holds the files of a shared template's build */
	enum sandbox_state state;
	char reason_code[32], reason[256]; /* why it has a state that nobody asked for; or "" */
	char *template;
	struct digest template_digest;
	struct resources requested, resolved; /* 0 where nothing was requested */
	char vmm[16], accelerator[8];
	char *workdir; /* where commands start; NULL for the template's folder */
	json_t *env, *metadata, *network_policy, *idle_policy;
	json_t *snapshot_schedule; /* {}, or interval_ms, keep, with_memory and since */
	json_t *volume_mounts;     /* see control/volumes/mounts.h; NULL is none */
	int64_t record_mib;        /* the budget of its checkpoints; 0 unless it is recorded */
	json_t *replay; /* see control/egress/traffic.h; {} or NULL unless it is a replay */
	char parent_id[ID_SIZE]; /* the sandbox that it is a fork of, or its build */
	json_t *ancestors; /* {id, name, created_at} of each, the parent first; they may be gone */
	char place[ID_SIZE]; /* in lists, if its id is a spare's and so older than it is */
	int64_t created_at, updated_at;
	bool ignores_quota; /* of one that is being created; not stored */

	/* In a cluster: */
	char node_id[ID_SIZE];
	char archive[ID_SIZE];      /* it is in the bucket under this name, and has not run since */
	char last_archive[ID_SIZE]; /* its next one holds only the differences from this */
	char platform[PLATFORM_SIZE]; /* that its memory needs */
};

static inline const char *sandbox_place(const struct sandbox *sandbox)
{
	return sandbox->place[0] ? sandbox->place : sandbox->id;
}

void sandbox_clear(struct sandbox *sandbox);
/* This and sandbox_remove need the sandbox's lock, and keep its organisation's counters. */
int sandbox_put(struct db *db, const struct sandbox *sandbox, struct error *err);
int sandbox_find(struct db *db, const char *id, struct sandbox *sandbox, struct error *err);
json_t *sandbox_find_mounts(struct db *db, const char *id,
			    struct error *err); /* {} if it is gone */
int sandbox_list(struct db *db, const char *org_id, const struct scope *scope,
		 const struct page *page, struct records *sandboxes, struct error *err);
/* Lists up to two of the users' sandboxes within the scope that have this id or name, and stay. */
int sandbox_list_named(struct db *db, const char *org_id, const struct scope *scope,
		       const char *id_or_name, struct records *sandboxes, struct error *err);
int sandbox_remove(struct db *db, const char *id, struct error *err); /* and what only it had */

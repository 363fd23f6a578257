/* What the files of `control` share. */
#pragma once

#include "base/alloc.h"
#include "base/fiber.h"
#include "base/json.h"
#include "control/control.h"
#include "control/round.h"
#include "store/operations.h"
#include "store/sandboxes.h"
#include "store/sessions.h"
#include "store/whereabouts.h"

struct control {
	struct db *db;
	struct node *node;
	struct runner *runners; /* by sandbox */
	struct attachment *attachments;
	struct broadcast *broadcasts;
	struct visit *visits;
	struct cluster *cluster; /* NULL on one machine */
	int64_t started_at;
	bool stopping, draining;
	struct waitq runner_ended;

	struct round collecting;
	struct gate dropping_images;
	unsigned images_under_way;
	json_t *checked_snapshots; /* those of templates that have been restored since we started */

	struct control_options options;
	struct node_owner as_owner;
	struct authority *authority, *own_certificate;
	struct audit_log *audit;
	struct tenant *tenants;      /* by sandbox */
	struct borrowers *borrowers; /* which sandboxes have been lent which secrets */
	struct pace *paces;          /* by secret */

	int64_t loans_end;        /* until then a gateway may use a value that it has */
	uint64_t secrets_changed; /* counts up, so that nobody goes on with an old value */

	struct buffer spare_orders; /* that the node was last given */
};

#define SHARED_WORKBENCH "shared build" /* as a sandbox's template; no real one has a blank */

static inline bool caller_reaches(const struct caller *caller, const char *org_id,
				  const struct scope *scope)
{
	return text_equal(caller->org_id, org_id) && scope_contains(&caller->scope, scope);
}

static inline void replace_json(json_t **own, json_t *value)
{
	json_t *old = *own;
	*own = json_incref(value);
	json_decref(old);
}

static inline struct vm_size size_of(const struct resources *size)
{
	return (struct vm_size){ (uint64_t)size->vcpu, (uint64_t)size->memory_mib,
				 (uint64_t)size->disk_mib };
}

static inline bool sandbox_is_coming_up(enum sandbox_state state)
{
	return state == SANDBOX_CREATING || state == SANDBOX_STARTING ||
	       state == SANDBOX_RESUMING || state == SANDBOX_RESTORING;
}

/* accounts.c */
struct caller caller_of_key(const struct api_key *key);

/* attachment.c */
void attachments_end(struct control *control, const char *sandbox_id);
void attachment_revoke(struct control *control, const struct session *session);
bool attachment_exists(const struct control *control, const struct session *session);
bool attachment_is_writing(const struct control *control, const struct session *session);

/* control.c: fills in what `wish` leaves open from the caller's scope, and refuses to leave that.
 */
int scope_settle(const struct caller *caller, struct scope *wish, struct error *err);

/* hibernation.c: inside a transaction, queues a suspend, and a wake if it runs. */
int hibernation_queue(struct db *db, const char *sandbox_id, struct error *err);

/* ports.c: inside a transaction. */
int exposure_record(struct db *db, struct exposure *wish, struct error *err);

/* replay.c: inside a transaction. `request`, which this takes, is all that the request means.
 * Returns 1 if it has been seen, with `replay->result_id` set; after 0, call replay_remember. */
int replay_check(struct control *control, const struct caller *caller,
		 const struct idempotency *idempotency, json_t *request, struct replay *replay,
		 struct error *err);
int replay_remember(struct control *control, struct replay *replay, const char *result_id,
		    struct error *err);

/* runner.c: has the sandbox's queued operations run, and then its record squared with the node. */
void runner_kick(struct control *control, const char *sandbox_id);
bool runner_is_busy(struct control *control, const char *sandbox_id);
int runners_kick(struct control *control, enum node_share share, struct error *err);

/* sandboxes.c: inside a transaction. It holds capacity, which abandoning gives back if that is not
 * committed. */
int sandbox_queue_create(struct control *control, struct sandbox *sandbox, const char *snapshot_id,
			 struct operation *operation, struct error *err);
void sandbox_abandon_create(struct control *control, const char *sandbox_id);
/* ERR_CONFLICT, with details that say how to get it running. */
int refuse_not_running(const struct sandbox *sandbox, struct error *err);
/* Whether this process runs it. ERR_UNAVAILABLE says that it does not. */
bool is_held_here(const struct control *control, const struct sandbox *sandbox);
int check_held_here(const struct control *control, const struct sandbox *sandbox,
		    struct error *err);

/* sessions.c: ERR_UNAUTHORIZED if the key is revoked, or the session, whose id may be "". */
int check_not_revoked(struct db *db, const char *key_id, const char *sandbox_id,
		      const char *session_id, struct error *err);

/* upkeep.c */
int upkeep_start(struct control *control, struct error *err);
/* Now, if a command runs; else when the last one ended. `verb` is what would be done about it. */
int64_t upkeep_last_command(struct control *control, const char *sandbox_id, enum verb verb);

/* visits.c: cuts those that would no longer be let in, of one sandbox or with NULL of all. */
void visits_review(struct control *control, const char *sandbox_id);
bool sandbox_has_visits(const struct control *control, const char *sandbox_id);

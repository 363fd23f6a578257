/* Idempotency keys. */
#include "base/log.h"
#include "control/private.h"
#include "store/sealing.h"

int replay_check(struct control *control, const struct caller *caller,
		 const struct idempotency *idempotency, json_t *request, struct replay *replay,
		 struct error *err)
{
	*replay = (struct replay){ 0 };
	if (!idempotency->key) {
		json_decref(request);
		return 0;
	}
	const struct scope *scope = &caller->scope;
	bool is_scoped = scope->project[0] || scope->user[0];
	struct digest id = digest_of_json(
		json_pack("[sss s* s*]", caller->org_id, idempotency->route, idempotency->key,
			  is_scoped ? scope->project : NULL, is_scoped ? scope->user : NULL));
	struct digest plain = digest_of_json(request);
	struct digest fingerprint = sealing_blind(control->db, &plain);
	if (replay_find(control->db, id.hex, replay, err) < 0) {
		*replay = (struct replay){ .id = id, .fingerprint = fingerprint };
		return err->kind == ERR_NOT_FOUND ? 0 : -1;
	}
	if (!text_equal(replay->fingerprint.hex, fingerprint.hex))
		return error_set(err, ERR_KEY_REUSED,
				 "this Idempotency-Key was used for a different request");
	return 1;
}

int replay_remember(struct control *control, struct replay *replay, const char *result_id,
		    struct error *err)
{
	if (!replay->id.hex[0])
		return 0;
	text_copy(replay->result_id, result_id);
	replay->created_at = wall_ms();
	return replay_put(control->db, replay, err);
}

int replay_begin_deed(struct control *control, const struct caller *caller,
		      const struct idempotency *idempotency, json_t *request, struct replay *replay,
		      struct error *err)
{
	json_auto_t *owned_request = request;
	scoped(transaction) transaction = { 0 };
	*replay = (struct replay){ 0 };
	if (!idempotency->key)
		return 0;
	int seen = transaction_begin(&transaction, control->db, LAZY, err) < 0
			   ? -1
			   : replay_check(control, caller, idempotency, take(owned_request), replay,
					  err);
	if (seen < 0 || text_equal(replay->result_id, "done"))
		return seen;
	if (text_equal(replay->result_id, "running") && replay->created_at >= control->started_at)
		return error_set(err, ERR_BUSY, "a request with this Idempotency-Key is under way");
	return replay_remember(control, replay, "running", err) < 0
		       ? -1
		       : transaction_commit(&transaction, err);
}

void replay_end_deed(struct control *control, struct replay *replay, bool must_not_repeat)
{
	scoped(transaction) transaction = { 0 };
	struct error err;
	if (replay->id.hex[0] &&
	    (transaction_begin(&transaction, control->db, DURABLE, &err) < 0 ||
	     replay_remember(control, replay, must_not_repeat ? "done" : "open", &err) < 0 ||
	     transaction_commit(&transaction, &err) < 0))
		log_warning("record an Idempotency-Key: %s", err.text);
}

#include "control/accounts/idempotency.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/log.h"
#include "store/sql/sealing.h"

/* What a guest call's record holds in place of a result's id. */
#define CALL_RUNNING "running"
#define CALL_DONE "done"
#define CALL_MAY_REPEAT "open"

static struct digest record_id(const struct caller *caller, const struct idempotency *idempotency)
{
	const struct scope *scope = &caller->scope;
	bool is_scoped = scope->project[0] || scope->user[0];
	return digest_of_json(json_pack("[sss s* s*]", caller->org_id, idempotency->route,
					idempotency->key, is_scoped ? scope->project : NULL,
					is_scoped ? scope->user : NULL));
}

enum request_status idempotency_check(struct db *db, const struct caller *caller,
				      const struct idempotency *idempotency, json_t *meaning,
				      struct idempotency_record *record, struct error *err)
{
	*record = (struct idempotency_record){ 0 };
	if (!idempotency->key) {
		json_decref(meaning);
		return REQUEST_NEW;
	}
	struct digest id = record_id(caller, idempotency);
	struct digest plain = digest_of_json(meaning);
	struct digest fingerprint = sealing_blind(db, &plain);
	if (db_lock(db, id.hex, LOCK_EXCLUSIVE, err) < 0)
		return REQUEST_FAILED;
	if (idempotency_record_find(db, id.hex, record, err) < 0) {
		*record = (struct idempotency_record){ .id = id, .fingerprint = fingerprint };
		return err->kind == ERR_NOT_FOUND ? REQUEST_NEW : REQUEST_FAILED;
	}
	if (!text_equal(record->fingerprint.hex, fingerprint.hex))
		return error_set(err, ERR_KEY_REUSED,
				 "this Idempotency-Key was used for a different request");
	return REQUEST_REPEATED;
}

int idempotency_remember(struct db *db, struct idempotency_record *record, const char *result_id,
			 struct error *err)
{
	if (!record->id.hex[0])
		return 0;
	text_copy(record->result_id, result_id);
	record->created_at = wall_ms();
	return idempotency_record_put(db, record, err);
}

enum request_status guest_calls_begin(const struct guest_calls *calls, const struct caller *caller,
				      const struct idempotency *idempotency, json_t *meaning,
				      struct idempotency_record *record, struct error *err)
{
	json_auto_t *owned_meaning = meaning;
	*record = (struct idempotency_record){ 0 };
	if (!idempotency->key)
		return REQUEST_NEW;

	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, calls->db, LAZY, record_id(caller, idempotency).hex,
			      err) < 0)
		return REQUEST_FAILED;
	enum request_status status =
		idempotency_check(calls->db, caller, idempotency, take(owned_meaning), record, err);
	if (status == REQUEST_FAILED)
		return REQUEST_FAILED;
	if (text_equal(record->result_id, CALL_DONE))
		return REQUEST_REPEATED;
	if (text_equal(record->result_id, CALL_RUNNING) && record->created_at >= calls->started_at)
		return error_set(err, ERR_BUSY, "a request with this Idempotency-Key is under way");
	if (idempotency_remember(calls->db, record, CALL_RUNNING, err) < 0 ||
	    transaction_commit(&transaction, err) < 0)
		return REQUEST_FAILED;
	return REQUEST_NEW;
}

void guest_calls_end(const struct guest_calls *calls, struct idempotency_record *record,
		     bool must_not_repeat)
{
	if (!record->id.hex[0])
		return;
	const char *outcome = must_not_repeat ? CALL_DONE : CALL_MAY_REPEAT;
	scoped(transaction) transaction = { 0 };
	struct error err;
	if (transaction_begin(&transaction, calls->db, DURABLE, record->id.hex, &err) < 0 ||
	    idempotency_remember(calls->db, record, outcome, &err) < 0 ||
	    transaction_commit(&transaction, &err) < 0)
		log_warning("record an Idempotency-Key: %s", err.text);
}

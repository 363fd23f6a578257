#include "control/volumes/volumes.h"

#include <inttypes.h>

#include "base/clock.h"
#include "control/common/limits.h"
#include "store/tables/accounts/quotas.h"

#define VOLUMES_PER_ORG 10000
#define USERS_LISTED 100
/* Under a quota on bytes, a volume that asks for no size gets what is left, up to this. */
#define SIZE_UNDER_QUOTA_MIB 10240

int volumes_get(struct volumes *volumes, const struct caller *caller, const char *id_or_name,
		struct volume *volume, struct error *err)
{
	if (!id_valid(id_or_name, ""))
		return volume_find_for(volumes->db, caller->org_id, &caller->scope, id_or_name,
				       volume, err);
	if (volume_find(volumes->db, id_or_name, volume, err) < 0)
		return -1;
	bool is_seen = scope_contains(&volume->scope, &caller->scope) ||
		       scope_contains(&caller->scope, &volume->scope);
	if (!is_seen || !text_equal(volume->org_id, caller->org_id))
		return error_set(err, ERR_NOT_FOUND, "no such volume");
	return 0;
}

int volumes_list(struct volumes *volumes, const struct caller *caller, const char *name,
		 const struct page *page, struct records *found, struct error *err)
{
	return volume_list(volumes->db, caller->org_id, &caller->scope, name, page, found, err);
}

int volumes_list_users(struct volumes *volumes, const struct caller *caller,
		       const struct volume *volume, struct strings *sandbox_ids, struct error *err)
{
	return volume_list_users(volumes->db, volume, &caller->scope, USERS_LISTED, sandbox_ids,
				 err);
}

static int get_to_change(struct volumes *volumes, const struct caller *caller,
			 const char *id_or_name, struct volume *volume, struct error *err)
{
	if (volumes_get(volumes, caller, id_or_name, volume, err) < 0)
		return -1;
	if (!scope_contains(&caller->scope, &volume->scope))
		return error_set(err, ERR_FORBIDDEN,
				 "the volume's scope is wider than this API key's");
	return 0;
}

static int record_operation(struct db *db, const struct volume *volume, enum verb verb,
			    struct idempotency_record *record, struct operation *operation,
			    struct error *err)
{
	int64_t now = wall_ms();
	*operation = (struct operation){
		.scope = volume->scope,
		.place = verb,
		.verb = verb,
		.state = OPERATION_SUCCEEDED,
		.created_at = now,
		.started_at = now,
		.completed_at = now,
		.updated_at = now,
	};
	text_copy(operation->id, id_new("op_").text);
	text_copy(operation->org_id, volume->org_id);
	text_copy(operation->sandbox_id, volume->id);
	if (operation_put(db, operation, err) < 0)
		return -1;
	return idempotency_remember(db, record, operation->id, err);
}

static int refuse_over_quota(const char *name, int64_t most, struct error *err)
{
	error_set(err, ERR_RATE_LIMITED,
		  "that would exceed the organisation's quota: %s is %" PRId64, name, most);
	error_add_detail(err, "quota", "%s", name);
	return -1;
}

/* `before` is NULL for a new volume. It may give the volume a size. */
static int fit_into_quota(struct db *db, const struct volume *before, struct volume *volume,
			  struct error *err)
{
	struct quota quota;
	struct amounts used;
	if (quota_find(db, volume->org_id, &quota, err) == LOOKUP_FAILED ||
	    quota_measure_volumes(db, volume->org_id, &used, err) < 0)
		return -1;
	if (!before && used.volumes >= VOLUMES_PER_ORG)
		return error_set(err, ERR_CONFLICT, "an organisation may have %d volumes",
				 VOLUMES_PER_ORG);
	if (!before && quota.most.volumes != NO_LIMIT && used.volumes >= quota.most.volumes)
		return refuse_over_quota("max_volumes", quota.most.volumes, err);
	if (quota.most.volume_mib == NO_LIMIT)
		return 0;

	int64_t own_mib = 0;
	if (before)
		own_mib = before->size_mib ?: before->used_bytes / (int64_t)MIB(1);
	int64_t left_mib = quota.most.volume_mib - (used.volume_mib - own_mib);
	if (!before && !volume->size_mib)
		volume->size_mib = lesser(greater(left_mib, 0), SIZE_UNDER_QUOTA_MIB);
	if (!volume->size_mib || volume->size_mib > greater(left_mib, own_mib))
		return refuse_over_quota("max_volume_mib", quota.most.volume_mib, err);
	return 0;
}

static int check_name_is_free(struct db *db, const struct volume *volume, struct error *err)
{
	struct volume nearest;
	if (volume_find_for(db, volume->org_id, &volume->scope, volume->name, &nearest, err) < 0)
		return err->kind == ERR_NOT_FOUND ? 0 : -1;
	if (!scope_contains(&volume->scope, &nearest.scope))
		return 0;
	error_set(err, ERR_CONFLICT, "this scope already has a volume %s", volume->name);
	error_add_detail(err, "id", "%s", nearest.id);
	return -1;
}

static int draft_volume(const struct caller *caller, const struct volume_request *request,
			struct volume *volume, struct error *err)
{
	if (schema_check_text(&volume_name_schema, "name", request->name, err) < 0)
		return -1;
	if (request->name && (id_valid(request->name, "") || strchr(".-", request->name[0])))
		return error_field(err, "name",
				   "name must be no UUID, and begin with a letter, a digit or _");
	*volume = (struct volume){
		.scope = request->scope,
		.size_mib = request->size_mib,
		.created_at = wall_ms(),
		.updated_at = wall_ms(),
	};
	text_copy(volume->id, id_new("").text);
	text_copy(volume->org_id, caller->org_id);
	text_copy(volume->name, request->name ? request->name : volume->id);
	return caller_complete_scope(caller, &volume->scope, err);
}

static enum request_status record_volume(struct db *db, const struct caller *caller,
					 const struct idempotency *idempotency,
					 const struct volume_request *request,
					 struct volume *volume, struct operation *operation,
					 struct error *err)
{
	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, db, DURABLE, volumes_lock_name(caller->org_id).text,
			      err) < 0)
		return REQUEST_FAILED;
	struct idempotency_record record;
	json_t *meaning = json_pack("[s? I ss]", request->name, (json_int_t)request->size_mib,
				    volume->scope.project, volume->scope.user);
	enum request_status status =
		idempotency_check(db, caller, idempotency, meaning, &record, err);
	if (status == REQUEST_REPEATED && operation_find(db, record.result_id, operation, err) < 0)
		return REQUEST_FAILED;
	if (status != REQUEST_NEW)
		return status;
	if (check_name_is_free(db, volume, err) < 0 || fit_into_quota(db, NULL, volume, err) < 0)
		return REQUEST_FAILED;
	if (volume_put(db, volume, err) < 0 ||
	    record_operation(db, volume, VERB_CREATE, &record, operation, err) < 0)
		return REQUEST_FAILED;
	return transaction_commit(&transaction, err) < 0 ? REQUEST_FAILED : REQUEST_NEW;
}

/* The folder comes first, so that no record is ever without one. */
int volumes_create(struct volumes *volumes, const struct caller *caller,
		   const struct idempotency *idempotency, const struct volume_request *request,
		   struct operation *operation, struct error *err)
{
	struct volume volume;
	if (draft_volume(caller, request, &volume, err) < 0)
		return -1;
	if (volume_keeper_make_folder(volumes->keeper, &volume, err) < 0)
		return -1;
	enum request_status status =
		record_volume(volumes->db, caller, idempotency, request, &volume, operation, err);
	/* A commit that the database has not answered may have been made. */
	bool may_be_recorded = status == REQUEST_FAILED && err->kind == ERR_UNAVAILABLE;
	if (status != REQUEST_NEW && !may_be_recorded)
		volume_keeper_drop_folder(volumes->keeper, volume.id);
	return status == REQUEST_FAILED ? -1 : 0;
}

static int check_unused(struct db *db, const struct volume *volume, struct error *err)
{
	scoped(strings) users = { 0 };
	if (volume_list_users(db, volume, &(struct scope){ 0 }, 1, &users, err) < 0)
		return -1;
	if (!users.count)
		return 0;
	error_set(err, ERR_CONFLICT, "the volume %s is in use: the sandbox %s has it mounted",
		  volume->name, users.items[0]);
	error_add_detail(err, "sandbox_id", "%s", users.items[0]);
	return -1;
}

int volumes_delete(struct volumes *volumes, const struct caller *caller,
		   const struct idempotency *idempotency, const char *id_or_name,
		   struct operation *operation, struct error *err)
{
	struct db *db = volumes->db;
	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, db, DURABLE, volumes_lock_name(caller->org_id).text,
			      err) < 0)
		return -1;
	struct idempotency_record record;
	enum request_status status =
		idempotency_check(db, caller, idempotency, json_text(id_or_name), &record, err);
	if (status != REQUEST_NEW)
		return status == REQUEST_FAILED
			       ? -1
			       : operation_find(db, record.result_id, operation, err);

	struct volume volume;
	if (get_to_change(volumes, caller, id_or_name, &volume, err) < 0 ||
	    check_unused(db, &volume, err) < 0)
		return -1;
	volume.is_doomed = true;
	if (volume_put(db, &volume, err) < 0 ||
	    record_operation(db, &volume, VERB_DELETE, &record, operation, err) < 0)
		return -1;
	if (transaction_commit(&transaction, err) < 0)
		return -1;
	volume_keeper_hasten(volumes->keeper);
	return 0;
}

static int record_size(struct volumes *volumes, const struct caller *caller, const char *id_or_name,
		       int64_t size_mib, struct volume *volume, struct error *err)
{
	scoped(transaction) transaction = { 0 };
	struct volume before;
	if (transaction_begin(&transaction, volumes->db, DURABLE,
			      volumes_lock_name(caller->org_id).text, err) < 0 ||
	    get_to_change(volumes, caller, id_or_name, &before, err) < 0)
		return -1;
	*volume = before;
	volume->size_mib = size_mib;
	volume->updated_at = wall_ms();
	if (fit_into_quota(volumes->db, &before, volume, err) < 0)
		return -1;
	if (volume_put(volumes->db, volume, err) < 0)
		return -1;
	return transaction_commit(&transaction, err);
}

/* A volume cannot shrink below its contents, or the quota would count less than it holds. */
int volumes_resize(struct volumes *volumes, const struct caller *caller, const char *id_or_name,
		   int64_t size_mib, struct volume *volume, struct error *err)
{
	if (get_to_change(volumes, caller, id_or_name, volume, err) < 0 ||
	    volume_keeper_measure(volumes->keeper, volume, err) < 0)
		return -1;
	if (size_mib && (uint64_t)volume->used_bytes > MIB(size_mib))
		return error_field(err, "size_mib", "the volume holds %" PRId64 " MiB already",
				   volume->used_bytes / (int64_t)MIB(1) + 1);
	if (record_size(volumes, caller, id_or_name, size_mib, volume, err) < 0)
		return -1;
	/* The server that measures it also tells the others of the new limit. */
	return volume_keeper_measure(volumes->keeper, volume, err);
}

#include "store/tables/accounts/quotas.h"

static const struct column quota_columns[] = {
	{ "org_id", COLUMN_ARRAY, MEMBER(quota, org_id) },
	{ "sandboxes", COLUMN_INT, MEMBER(quota, most.sandboxes) },
	{ "running", COLUMN_INT, MEMBER(quota, most.running) },
	{ "vcpu", COLUMN_INT, MEMBER(quota, most.vcpu) },
	{ "memory_mib", COLUMN_INT, MEMBER(quota, most.memory_mib) },
	{ "volumes", COLUMN_INT, MEMBER(quota, most.volumes) },
	{ "volume_mib", COLUMN_INT, MEMBER(quota, most.volume_mib) },
	{ "used_sandboxes", COLUMN_INT, MEMBER(quota, used.sandboxes) },
	{ "used_running", COLUMN_INT, MEMBER(quota, used.running) },
	{ "used_vcpu", COLUMN_INT, MEMBER(quota, used.vcpu) },
	{ "used_memory_mib", COLUMN_INT, MEMBER(quota, used.memory_mib) },
};
static const struct table quotas = TABLE("quotas", "quota", quota);

struct lock_name quota_lock_name(const char *org_id)
{
	return lock_name("quota", org_id);
}

int quota_count(struct db *db, const char *org_id, const struct amounts *change, struct error *err)
{
	if (!change->sandboxes && !change->running && !change->vcpu && !change->memory_mib)
		return 0;
	if (db_lock(db, quota_lock_name(org_id).text, LOCK_SHARED, err) < 0)
		return -1;
	return db_execute(db,
			  "UPDATE quotas SET used_sandboxes = used_sandboxes + $2, "
			  "used_running = used_running + $3, used_vcpu = used_vcpu + $4, "
			  "used_memory_mib = used_memory_mib + $5 WHERE org_id = $1",
			  PARAMS(TEXT(org_id), INT(change->sandboxes), INT(change->running),
				 INT(change->vcpu), INT(change->memory_mib)),
			  err);
}

int quota_put(struct db *db, const struct quota *quota, struct error *err)
{
	return table_put(db, &quotas, quota, err);
}

enum lookup quota_find(struct db *db, const char *org_id, struct quota *quota, struct error *err)
{
	*quota = (struct quota){ .most = NO_LIMITS };
	text_copy(quota->org_id, org_id);
	if (table_find(db, &quotas, "WHERE org_id = $1", PARAMS(TEXT(org_id)), quota, err) == 0)
		return LOOKUP_FOUND;
	return err->kind == ERR_NOT_FOUND ? LOOKUP_ABSENT : LOOKUP_FAILED;
}

static int read_amounts(void *context, const struct value *columns, struct error *err)
{
	struct amounts *used = context;
	used->sandboxes = columns[0].number;
	used->running = columns[1].number;
	used->vcpu = columns[2].number;
	used->memory_mib = columns[3].number;
	return 0;
}

static int read_volume_amounts(void *context, const struct value *columns, struct error *err)
{
	struct amounts *used = context;
	used->volumes = columns[0].number;
	used->volume_mib = columns[1].number;
	return 0;
}

int quota_measure_volumes(struct db *db, const char *org_id, struct amounts *used,
			  struct error *err)
{
	return db_query(db,
			"SELECT count(*), sum(CASE WHEN size_mib > 0 THEN size_mib "
			"ELSE used_bytes / 1048576 END) FROM volumes "
			"WHERE org_id = $1 AND is_doomed = 0",
			PARAMS(TEXT(org_id)), read_volume_amounts, used, err);
}

int quota_measure(struct db *db, const char *org_id, struct amounts *used, struct error *err)
{
	return db_query(
		db,
		"SELECT count(*), sum(counts), sum(counts * vcpu), sum(counts * memory_mib) FROM ("
		"SELECT vcpu, memory_mib, CASE WHEN state IN ('suspended', 'stopped', 'failed') "
		"THEN 0 ELSE 1 END AS counts FROM sandboxes WHERE org_id = $1) AS own",
		PARAMS(TEXT(org_id)), read_amounts, used, err);
}

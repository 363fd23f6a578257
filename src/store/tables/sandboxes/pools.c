#include "store/tables/sandboxes/pools.h"

static const struct column warm_pool_columns[] = {
	{ "id", COLUMN_ARRAY, MEMBER(warm_pool, id) },
	{ "template_id", COLUMN_ARRAY, MEMBER(warm_pool, template_id) },
	{ "template_name", COLUMN_ARRAY, MEMBER(warm_pool, template_name) },
	{ "tag", COLUMN_ARRAY, MEMBER(warm_pool, tag) },
	{ "hex_prefix", COLUMN_ARRAY, MEMBER(warm_pool, hex_prefix) },
	{ "vcpu", COLUMN_INT, MEMBER(warm_pool, size.vcpu) },
	{ "memory_mib", COLUMN_INT, MEMBER(warm_pool, size.memory_mib) },
	{ "disk_mib", COLUMN_INT, MEMBER(warm_pool, size.disk_mib) },
	{ "target", COLUMN_INT, MEMBER(warm_pool, target) },
	{ "is_enabled", COLUMN_INT, MEMBER(warm_pool, is_enabled) },
};

static const struct table warm_pools = TABLE("warm_pools", "warm pool", warm_pool);

int warm_pool_put(struct db *db, const struct warm_pool *pool, struct error *err)
{
	return table_put(db, &warm_pools, pool, err);
}

int warm_pool_list(struct db *db, struct records *pools, struct error *err)
{
	return table_list(db, &warm_pools, "ORDER BY id", NULL, pools, err);
}

int warm_pool_remove(struct db *db, const char *id, struct error *err)
{
	struct warm_pool pool = { 0 };
	if (table_find(db, &warm_pools, "WHERE id = $1", PARAMS(TEXT(id)), &pool, err) < 0)
		return -1;
	return db_execute(db, "DELETE FROM warm_pools WHERE id = $1", PARAMS(TEXT(id)), err);
}

#include "store/tables/sandboxes/stored.h"

#define OF_ORG "($1 = '' OR org_id = $1) "
#define OF_SCOPE OF_ORG "AND " WITHIN_SCOPE " "
#define OWNED_BY_ORG "$1 = '' OR owner LIKE $1 || '/%' "
#define SCOPE_PARAMS(query) \
	TEXT((query)->org_id), TEXT((query)->scope->project), TEXT((query)->scope->user)

static const char *text_of(const struct value *column)
{
	return column->type == VALUE_TEXT ? column->text : "";
}

/* Every statement here selects the members of `struct stored_record`, in their order. */
static int read_row(void *context, const struct value *columns, struct error *err)
{
	const struct stored_query *query = context;
	const struct stored_record record = {
		.id = text_of(&columns[0]),
		.name = text_of(&columns[1]),
		.state = text_of(&columns[2]),
		.owner = text_of(&columns[3]),
		.variant = text_of(&columns[4]),
		.image = text_of(&columns[5]),
		.snapshot_id = text_of(&columns[6]),
		.is_in_use = *text_of(&columns[7]),
	};
	query->visit(query->context, &record);
	return 0;
}

int stored_sandboxes(struct db *db, const struct stored_query *query, struct error *err)
{
	return db_query(db,
			"SELECT id, name, state, org_id, '', '', '', '' FROM sandboxes "
			"WHERE " OF_SCOPE "AND is_admin_only <= $4",
			PARAMS(SCOPE_PARAMS(query), INT(query->with_admin_only)), read_row,
			(void *)query, err);
}

int stored_snapshots(struct db *db, const struct stored_query *query, struct error *err)
{
	return db_query(db,
			"SELECT id, label, state, org_id, '', '', '', '' FROM snapshots "
			"WHERE " OF_SCOPE "AND doomed = 0 AND tier <> 'recording' ORDER BY id DESC",
			PARAMS(SCOPE_PARAMS(query)), read_row, (void *)query, err);
}

int stored_checkpoints(struct db *db, const struct stored_query *query, struct error *err)
{
	return db_query(db,
			"SELECT sandbox_id, (SELECT name FROM sandboxes WHERE id = sandbox_id), "
			"'checkpoints', org_id, '', '', id, '' FROM snapshots "
			"WHERE " OF_SCOPE
			"AND doomed = 0 AND tier = 'recording' ORDER BY sandbox_id",
			PARAMS(SCOPE_PARAMS(query)), read_row, (void *)query, err);
}

int stored_variants_in_use(struct db *db, const struct stored_query *query, struct error *err)
{
	return db_query(
		db,
		"SELECT '', min(template), '', min(org_id), digest, image, snapshot_id, digest "
		"FROM (SELECT template, template_digest, org_id FROM sandboxes "
		"  WHERE " OF_SCOPE "AND kind = 'user' "
		"  UNION SELECT template, template_digest, org_id FROM snapshots "
		"  WHERE " OF_SCOPE "AND doomed = 0) AS users "
		"JOIN variants ON digest = template_digest GROUP BY digest, image, snapshot_id",
		PARAMS(SCOPE_PARAMS(query)), read_row, (void *)query, err);
}

int stored_templates(struct db *db, const struct stored_query *query, struct error *err)
{
	return db_query(db,
			"SELECT DISTINCT templates.id, name, '', owner, variants.digest, image, "
			"  snapshot_id, template_digest FROM templates "
			"JOIN tags ON template_id = templates.id "
			"JOIN variants ON variants.digest = tags.digest "
			"LEFT JOIN (SELECT template_digest FROM sandboxes WHERE " OF_ORG
			"  UNION SELECT template_digest FROM snapshots WHERE " OF_ORG ") AS users "
			"  ON template_digest = variants.digest "
			"WHERE " OWNED_BY_ORG "OR owner = '" SHARED_OWNER "' ORDER BY templates.id",
			PARAMS(TEXT(query->org_id)), read_row, (void *)query, err);
}

int stored_cache_entries(struct db *db, const struct stored_query *query, struct error *err)
{
	return db_query(db,
			"SELECT digest, '', '', owner, '', image, snapshot_id, '' FROM build_cache "
			"WHERE " OWNED_BY_ORG,
			PARAMS(TEXT(query->org_id)), read_row, (void *)query, err);
}

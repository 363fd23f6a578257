#include "store/tables/leases.h"

#include "base/clock.h"

static const struct column lease_columns[] = {
	{ "sandbox_id", COLUMN_ARRAY, MEMBER(lease, sandbox_id) },
	{ "term_ms", COLUMN_INT, MEMBER(lease, term_ms) },
	{ "ends_at", COLUMN_INT, MEMBER(lease, ends_at) },
	{ "ending", COLUMN_ENUM, MEMBER(lease, ending), verb_names },
	{ "retention_ms", COLUMN_INT, MEMBER(lease, retention_ms) },
	{ "ports_are_public", COLUMN_INT, MEMBER(lease, ports_are_public) },
	{ "notes", COLUMN_SEALED_JSON, POINTER(lease, notes) },
};
static const struct table leases = TABLE("leases", "lease", lease);

void lease_clear(struct lease *lease)
{
	table_clear_record(&leases, lease);
}

int lease_put(struct db *db, const struct lease *lease, struct error *err)
{
	return table_put(db, &leases, lease, err);
}

int lease_find(struct db *db, const char *sandbox_id, struct lease *lease, struct error *err)
{
	if (table_find(db, &leases, "WHERE sandbox_id = $1", PARAMS(TEXT(sandbox_id)), lease,
		       err) == 0)
		return 0;
	lease_clear(lease);
	*lease = (struct lease){ .ends_at = NEVER, .ending = VERB_DELETE, .notes = json_object() };
	text_copy(lease->sandbox_id, sandbox_id);
	return err->kind == ERR_NOT_FOUND ? 0 : -1;
}

#include "store/tables/ports.h"

#include "base/clock.h"

const char *const port_protocol_names[] = { "tcp", "http", "cdp", NULL };

static const struct column exposure_columns[] = {
	{ "sandbox_id", COLUMN_ARRAY, MEMBER(exposure, sandbox_id) },
	{ "port", COLUMN_INT, MEMBER(exposure, port) },
	{ "protocol", COLUMN_ENUM, MEMBER(exposure, protocol), port_protocol_names },
	{ "is_public", COLUMN_INT, MEMBER(exposure, is_public) },
	{ "is_closed", COLUMN_INT, MEMBER(exposure, is_closed) },
	{ "created_at", COLUMN_INT, MEMBER(exposure, created_at) },
	{ "updated_at", COLUMN_INT, MEMBER(exposure, updated_at) },
};

static const struct table ports = TABLE("ports", "port", exposure, .further_key_columns = 1);

int exposure_put(struct db *db, const struct exposure *exposure, struct error *err)
{
	return table_put(db, &ports, exposure, err);
}

int exposure_list(struct db *db, const char *sandbox_id, struct records *exposures,
		  struct error *err)
{
	return table_list(db, &ports, "WHERE sandbox_id = $1 ORDER BY port",
			  PARAMS(TEXT(sandbox_id)), exposures, err);
}

int exposure_find(struct db *db, const char *sandbox_id, int64_t port, struct exposure *exposure,
		  struct error *err)
{
	*exposure = (struct exposure){ .port = port };
	text_copy(exposure->sandbox_id, sandbox_id);
	int found = table_find(db, &ports, "WHERE sandbox_id = $1 AND port = $2",
			       PARAMS(TEXT(sandbox_id), INT(port)), exposure, err);
	if (found == 0 || err->kind != ERR_NOT_FOUND)
		return found;
	return db_number(db, "SELECT max(ports_are_public) FROM leases WHERE sandbox_id = $1",
			 PARAMS(TEXT(sandbox_id)), &exposure->is_public, err);
}

int exposure_record(struct db *db, struct exposure *exposure, struct error *err)
{
	struct exposure before;
	if (exposure_find(db, exposure->sandbox_id, exposure->port, &before, err) < 0)
		return -1;
	exposure->updated_at = wall_ms();
	exposure->created_at = before.created_at ? before.created_at : exposure->updated_at;
	return exposure_put(db, exposure, err);
}

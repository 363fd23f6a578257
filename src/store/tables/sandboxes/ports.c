#include "store/tables/sandboxes/ports.h"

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

static const struct column port_defaults_columns[] = {
	{ "is_public", COLUMN_INT, MEMBER(port_defaults, is_public) },
	{ "proxy_options", COLUMN_JSON, POINTER(port_defaults, proxy_options) },
};
static const struct table defaults_table = TABLE("ports", "port", port_defaults);

void port_defaults_clear(struct port_defaults *defaults)
{
	table_clear_record(&defaults_table, defaults);
}

int port_defaults_put(struct db *db, const char *sandbox_id, const struct port_defaults *defaults,
		      struct error *err)
{
	scoped(buffer) options = { 0 };
	json_write(defaults->proxy_options, &options);
	return db_execute(
		db, "INSERT INTO ports VALUES ($1, 0, 'tcp', $2, 0, 0, 0, $3)",
		PARAMS(TEXT(sandbox_id), INT(defaults->is_public), TEXT(buffer_text(&options))),
		err);
}

int port_defaults_find(struct db *db, const char *sandbox_id, struct port_defaults *defaults,
		       struct error *err)
{
	port_defaults_clear(defaults);
	defaults->proxy_options = json_object();
	int found = table_find(db, &defaults_table, "WHERE sandbox_id = $1 AND port = 0",
			       PARAMS(TEXT(sandbox_id)), defaults, err);
	return found < 0 && err->kind != ERR_NOT_FOUND ? -1 : 0;
}

int exposure_put(struct db *db, const struct exposure *exposure, struct error *err)
{
	return table_put(db, &ports, exposure, err);
}

int exposure_list(struct db *db, const char *sandbox_id, struct records *exposures,
		  struct error *err)
{
	return table_list(db, &ports, "WHERE sandbox_id = $1 AND port > 0 ORDER BY port",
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
	return db_number(db, "SELECT is_public FROM ports WHERE sandbox_id = $1 AND port = 0",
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

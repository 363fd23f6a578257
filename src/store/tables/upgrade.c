#include "store/tables/upgrade.h"

#include "store/tables/migrations.h"

#include "base/alloc.h"
#include "store/sql/sealing.h"
#include "store/tables/egress/secrets.h"
#include "store/tables/sandboxes/sandboxes.h"

#define MIGRATED_SETTING "sealed columns"
#define BATCH_ROWS 64

static const struct sealed_column {
	const char *table, *key, *name;
} sealed_columns[] = {
	{ "sandboxes", "id", "env" },
	{ "sandboxes", "id", "network_policy" },
	{ "snapshots", "id", "env" },
	{ "snapshots", "id", "network_policy" },
	{ "templates", "id", "network_policy" },
	{ "operations", "id", "arguments" },
	{ "sessions", "id", "env" }, /* the copies of a session share its id and its variables */
};

static int read_key_and_text(void *cells, const struct value *row, struct error *err)
{
	strings_add(cells, "%s", row[0].text);
	strings_add(cells, "%s", row[1].text);
	return 0;
}

static int seal_cell(struct db *db, const struct sealed_column *column, const char *key,
		     const char *text, struct error *err)
{
	json_auto_t *value = json_parse(bytes_of_text(text), err);
	if (!value)
		return -1;
	auto_free char *sealed = sealing_seal(db, column->table, column->name, value, err);
	if (!sealed)
		return -1;
	auto_free char *sql = xformat("UPDATE %s SET %s = $3 WHERE %s = $1 AND %s = $2",
				      column->table, column->name, column->key, column->name);
	return db_execute(db, sql, PARAMS(TEXT(key), TEXT(text), TEXT(sealed)), err);
}

static int seal_column(struct db *db, const struct sealed_column *column, struct error *err)
{
	auto_free char *sql = xformat(
		"SELECT %s, %s FROM %s WHERE %s >= $1 AND %s LIKE '{\"%%' ORDER BY 1 LIMIT $2",
		column->key, column->name, column->table, column->key, column->name);
	for (struct id from = { 0 };;) {
		scoped(strings) cells = { 0 };
		if (db_query(db, sql, PARAMS(TEXT(from.text), INT(BATCH_ROWS)), read_key_and_text,
			     &cells, err) < 0)
			return -1;
		if (!cells.count)
			return 0;
		for (size_t i = 0; i < cells.count; i += 2)
			if (seal_cell(db, column, cells.items[i], cells.items[i + 1], err) < 0)
				return -1;
		text_copy(from.text, cells.items[cells.count - 2]);
	}
}

static int blind_fingerprints(struct db *db, struct error *err)
{
	for (struct digest after = { 0 };;) {
		scoped(strings) cells = { 0 };
		if (db_query(db,
			     "SELECT id, fingerprint FROM replays WHERE id > $1 ORDER BY id "
			     "LIMIT $2",
			     PARAMS(TEXT(after.hex), INT(BATCH_ROWS)), read_key_and_text, &cells,
			     err) < 0)
			return -1;
		if (!cells.count)
			return 0;
		for (size_t i = 0; i < cells.count; i += 2) {
			struct digest plain;
			text_copy(after.hex, cells.items[i]);
			text_copy(plain.hex, cells.items[i + 1]);
			struct digest blind = sealing_blind(db, &plain);
			if (db_execute(db, "UPDATE replays SET fingerprint = $2 WHERE id = $1",
				       PARAMS(TEXT(after.hex), TEXT(blind.hex)), err) < 0)
				return -1;
		}
	}
}

static int seal_once(struct db *db, struct error *err)
{
	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, db, DURABLE, SCHEMA_LOCK, err) < 0)
		return -1;
	json_auto_t *done = setting_get(db, MIGRATED_SETTING, err);
	if (!done)
		return -1;
	if (json_object_size(done))
		return 0;
	if (db_extend_timeouts(db, err) < 0 || blind_fingerprints(db, err) < 0)
		return -1;
	FOREACH(column, sealed_columns)
		if (seal_column(db, column, err) < 0)
			return error_wrap(err, "seal %s.%s", column->table, column->name);
	json_object_set_new(done, "format", json_string(SEALED_PREFIX));
	if (setting_put(db, MIGRATED_SETTING, done, err) < 0)
		return -1;
	return transaction_commit(&transaction, err);
}

int upgrade_seal_columns(struct db *db, struct error *err)
{
	if (sealing_check_key(db, err) < 0 || seal_once(db, err) < 0)
		return -1;
	/* At every start, because the last one may have ended between the two steps. */
	return db_erase_old_pages(db, err);
}

static int set_json(struct db *db, const char *sql, const char *sandbox_id, const json_t *value,
		    struct error *err)
{
	scoped(buffer) text = { 0 };
	json_write(value, &text);
	return db_execute(db, sql, PARAMS(TEXT(sandbox_id), TEXT(buffer_text(&text))), err);
}

/* The notes are {ingress, egress, internet}, each of which may be missing. */
static int move_notes(struct db *db, const char *sandbox_id, const char *text, struct error *err)
{
	json_auto_t *notes = json_parse(bytes_of_text(text), err);
	if (!notes)
		return -1;
	const json_t *ingress = json_object_get(notes, "ingress");
	if (ingress &&
	    set_json(db, "UPDATE ports SET proxy_options = $2 WHERE sandbox_id = $1 AND port = 0",
		     sandbox_id, ingress, err) < 0)
		return -1;
	json_object_del(notes, "ingress");
	if (!json_object_size(notes))
		return 0;

	json_auto_t *policy = db_json(db, "SELECT network_policy FROM sandboxes WHERE id = $1",
				      PARAMS(TEXT(sandbox_id)), err);
	if (!policy)
		return -1;
	json_object_set(policy, POLICY_WORDING, notes);
	return set_json(db, "UPDATE sandboxes SET network_policy = $2 WHERE id = $1", sandbox_id,
			policy, err);
}

int upgrade_move_lease_notes(struct db *db, struct error *err)
{
	for (struct id after = { 0 };;) {
		scoped(strings) cells = { 0 };
		if (db_query(db,
			     "SELECT sandbox_id, notes FROM leases WHERE sandbox_id > $1 "
			     "ORDER BY sandbox_id LIMIT $2",
			     PARAMS(TEXT(after.text), INT(BATCH_ROWS)), read_key_and_text, &cells,
			     err) < 0)
			return -1;
		if (!cells.count)
			return db_execute(db, "DROP TABLE leases", NULL, err);
		for (size_t i = 0; i < cells.count; i += 2) {
			text_copy(after.text, cells.items[i]);
			if (move_notes(db, after.text, cells.items[i + 1], err) < 0)
				return error_wrap(err, "the notes of %s", after.text);
		}
	}
}

#include "store/sql/sealing.h"

#include "base/alloc.h"
#include "base/cipher.h"
#include "base/file.h"
#include "store/tables/secrets.h"

/* The prefix, and then in base64 the nonce, the ciphertext and the tag. */
#define FORMAT "v1:"
#define MIGRATED_SETTING "sealed columns"
#define BATCH_ROWS 64

static int check_key(const struct db *db, struct error *err)
{
	if (!db->sealing_key)
		return error_set(err, ERR_INTERNAL, "database: it has no master key");
	return 0;
}

static void wipe(struct buffer *plain)
{
	if (plain->len)
		explicit_bzero(plain->at, plain->len);
}

char *sealing_seal(const struct db *db, const char *table, const char *column, const json_t *value,
		   struct error *err)
{
	if (json_is_object(value) && !json_object_size(value))
		return xstrdup("{}");
	if (check_key(db, err) < 0)
		return NULL;
	scoped(buffer) plain = { 0 }, sealed = { 0 }, text = { 0 };
	json_write(value, &plain);
	cipher_seal(db->sealing_key, path_of("%s.%s", table, column).text, buffer_bytes(&plain),
		    &sealed);
	wipe(&plain);
	base64_encode(buffer_bytes(&sealed), &text);
	return xformat(FORMAT "%s", buffer_text(&text));
}

json_t *sealing_unseal(const struct db *db, const char *table, const char *column, const char *text,
		       struct error *err)
{
	if (!text || !*text)
		return json_object();
	const char *encoded = text_after(text, FORMAT);
	if (!encoded)
		return json_parse(bytes_of_text(text), err);
	if (check_key(db, err) < 0)
		return NULL;
	struct path purpose = path_of("%s.%s", table, column);
	scoped(buffer) sealed = { 0 }, plain = { 0 };
	if (!base64_decode(bytes_of_text(encoded), &sealed) ||
	    !cipher_unseal(db->sealing_key, purpose.text, buffer_bytes(&sealed), &plain)) {
		error_set(err, ERR_INTERNAL,
			  "database: %s was sealed under another master key, or has been altered",
			  purpose.text);
		return NULL;
	}
	json_t *value = json_parse(buffer_bytes(&plain), err);
	wipe(&plain);
	return value;
}

struct digest sealing_blind(const struct db *db, const struct digest *digest)
{
	struct mac mac = mac_of(bytes_of(db->sealing_key, CIPHER_KEY_SIZE),
				path_of("fingerprint %s", digest->hex).text);
	return digest_of(mac_bytes(&mac));
}

static const struct sealed_column {
	const char *table, *key, *name;
} sealed_columns[] = {
	{ "sandboxes", "id", "env" },
	{ "sandboxes", "id", "network_policy" },
	{ "snapshots", "id", "env" },
	{ "snapshots", "id", "network_policy" },
	{ "templates", "id", "network_policy" },
	{ "leases", "sandbox_id", "notes" },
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
	if (transaction_begin(&transaction, db, DURABLE, err) < 0)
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
	json_object_set_new(done, "format", json_string(FORMAT));
	if (setting_put(db, MIGRATED_SETTING, done, err) < 0)
		return -1;
	return transaction_commit(&transaction, err);
}

int sealing_migrate(struct db *db, struct error *err)
{
	if (check_key(db, err) < 0 || seal_once(db, err) < 0)
		return -1;
	/* At every start, because the last one may have ended between the two steps. */
	return db_erase_old_pages(db, err);
}

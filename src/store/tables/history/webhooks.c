#include "store/tables/history/webhooks.h"

#include "base/clock.h"

#define RETRYING "state = 'retrying'"

const char *const delivery_state_names[] = { "retrying", "delivered", "given_up", NULL };

static const struct column webhook_columns[] = {
	{ "id", COLUMN_ARRAY, MEMBER(webhook, id) },
	{ "org_id", COLUMN_ARRAY, MEMBER(webhook, org_id) },
	SCOPE_COLUMNS(webhook, scope),
	{ "key_id", COLUMN_ARRAY, MEMBER(webhook, key_id) },
	{ "target", COLUMN_SEALED_JSON, POINTER(webhook, target) },
	{ "types", COLUMN_JSON, POINTER(webhook, types) },
	{ "place", COLUMN_INT, MEMBER(webhook, place) },
	{ "why_disabled", COLUMN_ARRAY, MEMBER(webhook, why_disabled) },
	{ "created_at", COLUMN_INT, MEMBER(webhook, created_at) },
};
static const struct table webhooks = TABLE("webhooks", "webhook", webhook);

static const struct column delivery_columns[] = {
	{ "event_id", COLUMN_ARRAY, MEMBER(delivery, event_id) },
	{ "webhook_id", COLUMN_ARRAY, MEMBER(delivery, webhook_id) },
	{ "type", COLUMN_ARRAY, MEMBER(delivery, type) },
	{ "body", COLUMN_TEXT, POINTER(delivery, body) },
	{ "state", COLUMN_ENUM, MEMBER(delivery, state), delivery_state_names },
	{ "attempts", COLUMN_INT, MEMBER(delivery, attempts) },
	{ "failure", COLUMN_ARRAY, MEMBER(delivery, failure) },
	{ "next_at", COLUMN_INT, MEMBER(delivery, next_at) },
	{ "created_at", COLUMN_INT, MEMBER(delivery, created_at) },
	{ "updated_at", COLUMN_INT, MEMBER(delivery, updated_at) },
};
static const struct table deliveries =
	TABLE("deliveries", "delivery", delivery, .further_key_columns = 1);

void webhook_clear(struct webhook *webhook)
{
	table_clear_record(&webhooks, webhook);
}

int webhook_put(struct db *db, const struct webhook *webhook, struct error *err)
{
	return table_put(db, &webhooks, webhook, err);
}

int webhook_find(struct db *db, const char *id, struct webhook *webhook, struct error *err)
{
	return table_find(db, &webhooks, "WHERE id = $1", PARAMS(TEXT(id)), webhook, err);
}

int webhook_list(struct db *db, const char *org_id, const struct scope *scope,
		 const struct page *page, struct records *found, struct error *err)
{
	return table_list(db, &webhooks,
			  "WHERE org_id = $1 AND " WITHIN_SCOPE " AND id > $4 ORDER BY id LIMIT $5",
			  PARAMS(TEXT(org_id), TEXT(scope->project), TEXT(scope->user),
				 TEXT(page->after), INT(page->limit)),
			  found, err);
}

int webhook_count(struct db *db, const char *org_id, int64_t *count, struct error *err)
{
	return db_number(db, "SELECT count(*) FROM webhooks WHERE org_id = $1",
			 PARAMS(TEXT(org_id)), count, err);
}

int webhook_remove(struct db *db, const char *id, struct error *err)
{
	return db_execute(db, "DELETE FROM webhooks WHERE id = $1", PARAMS(TEXT(id)), err);
}

int webhook_store_progress(struct db *db, const struct webhook *webhook, struct error *err)
{
	return db_execute(
		db, "UPDATE webhooks SET place = $2, why_disabled = nullif($3, '') WHERE id = $1",
		PARAMS(TEXT(webhook->id), INT(webhook->place), TEXT(webhook->why_disabled)), err);
}

int webhook_list_due(struct db *db, const char *server_id, int64_t retries_max, struct strings *ids,
		     struct error *err)
{
	return db_texts(
		db,
		"SELECT id FROM webhooks WHERE why_disabled IS NULL "
		"AND (claimed_by = $1 OR claimed_until < $2) AND ("
		"  EXISTS (SELECT 1 FROM deliveries WHERE webhook_id = webhooks.id "
		"    AND " RETRYING " AND next_at <= $2) "
		"  OR place < (SELECT max(place) FROM events WHERE org_id = webhooks.org_id) "
		"  AND $3 > (SELECT count(*) FROM deliveries WHERE webhook_id = webhooks.id "
		"    AND " RETRYING "))",
		PARAMS(TEXT(server_id), INT(wall_ms()), INT(retries_max)), ids, err);
}

int webhook_claim(struct db *db, const char *id, const char *server_id, int64_t until,
		  struct error *err)
{
	int64_t is_claimed;
	if (db_number(db,
		      "UPDATE webhooks SET claimed_by = $2, claimed_until = $3 WHERE id = $1 "
		      "AND (claimed_by = $2 OR claimed_until < $4) RETURNING 1",
		      PARAMS(TEXT(id), TEXT(server_id), INT(until), INT(wall_ms())), &is_claimed,
		      err) < 0)
		return -1;
	if (!is_claimed)
		return error_set(err, ERR_BUSY, "another server has the webhook, or it is gone");
	return 0;
}

void delivery_clear(struct delivery *delivery)
{
	table_clear_record(&deliveries, delivery);
}

int delivery_put(struct db *db, const struct delivery *delivery, struct error *err)
{
	return table_put(db, &deliveries, delivery, err);
}

int delivery_find_due(struct db *db, const char *webhook_id, struct delivery *delivery,
		      struct error *err)
{
	return table_find(db, &deliveries,
			  "WHERE webhook_id = $1 AND " RETRYING
			  " AND next_at <= $2 ORDER BY next_at LIMIT 1",
			  PARAMS(TEXT(webhook_id), INT(wall_ms())), delivery, err);
}

int delivery_list(struct db *db, const char *webhook_id, const struct page *page,
		  struct records *found, struct error *err)
{
	return table_list(db, &deliveries,
			  "WHERE webhook_id = $1 AND event_id < $2 ORDER BY event_id DESC LIMIT $3",
			  PARAMS(TEXT(webhook_id), TEXT(page_ceiling(page)), INT(page->limit)),
			  found, err);
}

int delivery_count_retrying(struct db *db, const char *webhook_id, int64_t *count,
			    struct error *err)
{
	return db_number(db, "SELECT count(*) FROM deliveries WHERE webhook_id = $1 AND " RETRYING,
			 PARAMS(TEXT(webhook_id)), count, err);
}

int delivery_trim(struct db *db, const char *webhook_id, int64_t kept, struct error *err)
{
	return db_execute(db,
			  "DELETE FROM deliveries WHERE webhook_id = $1 AND NOT " RETRYING
			  " AND event_id <= (SELECT event_id FROM deliveries WHERE webhook_id = $1 "
			  "AND NOT " RETRYING " ORDER BY event_id DESC LIMIT 1 OFFSET $2)",
			  PARAMS(TEXT(webhook_id), INT(kept)), err);
}

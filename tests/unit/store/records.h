/* Stores records for the tests of the tables, and checks what a query has listed. */
#pragma once

#include "db_fixture.h"
#include "store/tables/egress/secrets.h"
#include "store/tables/sandboxes/sessions.h"
#include "store/tables/sandboxes/snapshots.h"
#include "store/tables/templates/builds.h"

static const struct scope whole = { "", "" }, project = { "p", "" }, user = { "p", "u" };
static const struct page first = { .limit = 100 };

static inline bool keys_are(const char *expected)
{
	for (size_t i = 0; i < rows.count; i++)
		strings_add(&texts, "%s",
			    (char *)rows.items + i * rows.table->record_size +
				    rows.table->columns[0].offset);
	records_clear(&rows);
	return texts_are(expected);
}

#define lists(call, keys) require((call) == 0 && keys_are(keys))
#define names_in_any_order(call, all) require((call) == 0 && (strings_sort(&texts), texts_are(all)))
#define leaves(sql, all) names_in_any_order(db_texts(db, sql, NULL, &texts, &err), all)

/* These store a record, and fill in what the schema requires and a test does not care about. */
static inline int put_snapshot(struct snapshot snapshot)
{
	text_copy(snapshot.org_id, ORG);
	text_copy(snapshot.template_digest.hex, snapshot.is_deleted ? "in_deleted" : "in_snapshot");
	snapshot.template = "seed";
	snapshot.env = snapshot.metadata = snapshot.network_policy = snapshot.idle_policy = empty;
	return snapshot_put(db, &snapshot, &err);
}

static inline int put_session(struct session session)
{
	text_copy(session.key_id, "key_1");
	text_print(session.token_digest.hex, "token_%s", session.id);
	session.argv = session.env = empty;
	return session_put(db, &session, &err);
}

static inline int put_secret(struct stored_secret secret)
{
	text_copy(secret.org_id, ORG);
	secret.hosts = secret.metadata = empty;
	secret.sealed = "sealed";
	return secret_put(db, &secret, &err);
}

static inline int put_template(struct template template)
{
	template.network_policy = template.network_policy ?: empty;
	return template_put(db, &template, &err);
}

static inline int put_variant(const char *digest, int64_t created_at)
{
	struct variant variant = { .config = empty, .created_at = created_at };
	text_copy(variant.digest.hex, digest);
	text_print(variant.image.hex, "image_%s", digest);
	return variant_put(db, &variant, &err);
}

static inline int put_build(struct build_record build)
{
	json_auto_t *none = json_array();
	build.refused_hosts = none;
	return build_put(db, &build, &err);
}

/* A purge takes transactions of its own. */
static inline int purge(int (*of_table)(struct db *, int64_t, struct error *), int64_t before)
{
	if (transaction_commit(&transaction, &err) < 0 || of_table(db, before, &err) < 0)
		return -1;
	return transaction_begin(&transaction, db, DURABLE, "test", &err);
}

#define SNAPSHOT(id, ...) succeeds(put_snapshot((struct snapshot){ id, "", __VA_ARGS__ }))
#define SESSION(...) succeeds(put_session((struct session){ __VA_ARGS__ }))
#define SECRET(id, ...) succeeds(put_secret((struct stored_secret){ id, "", __VA_ARGS__ }))
#define TEMPLATE(...) succeeds(put_template((struct template){ __VA_ARGS__ }))
#define BUILD(id, ...) succeeds(put_build((struct build_record){ id, ORG, "t", __VA_ARGS__ }))
#define CACHED(key, image, ...) \
	succeeds(cache_put(db, &(struct cache_entry){ { key }, { image }, __VA_ARGS__ }, &err))

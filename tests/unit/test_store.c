/* The store's queries, table by table, on both engines. */
#include "furnished.h"
#include "store/tables/builds.h"
#include "store/tables/expiry.h"
#include "store/tables/members.h"
#include "store/tables/placement.h"
#include "store/tables/policies.h"
#include "store/tables/pools.h"
#include "store/tables/quotas.h"
#include "store/tables/secrets.h"
#include "store/tables/sessions.h"
#include "store/tables/snapshots.h"
#include "store/tables/token_holders.h"

static const struct scope whole = { "", "" }, project = { "p", "" }, user = { "p", "u" };
static const struct page first = { .limit = 100 };

static bool keys_are(const char *expected)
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

/* These put a record, with whatever the test has left out and the schema wants. */
static int put_snapshot(struct snapshot snapshot)
{
	text_copy(snapshot.org_id, ORG);
	text_copy(snapshot.template_digest.hex, snapshot.is_deleted ? "in_doomed" : "in_snapshot");
	snapshot.template = "seed";
	snapshot.env = snapshot.metadata = snapshot.network_policy = snapshot.idle_policy = empty;
	return snapshot_put(db, &snapshot, &err);
}

static int put_session(struct session session)
{
	text_copy(session.key_id, "key_1");
	text_print(session.token_digest.hex, "token_%s", session.id);
	session.argv = session.env = empty;
	return session_put(db, &session, &err);
}

static int put_secret(struct stored_secret secret)
{
	text_copy(secret.org_id, ORG);
	secret.hosts = secret.metadata = empty;
	secret.sealed = "sealed";
	return secret_put(db, &secret, &err);
}

static int put_template(struct template template)
{
	template.network_policy = template.network_policy ?: empty;
	return template_put(db, &template, &err);
}

static int put_variant(const char *digest, int64_t created_at)
{
	struct variant variant = { .config = empty, .created_at = created_at };
	text_copy(variant.digest.hex, digest);
	text_print(variant.image.hex, "image_%s", digest);
	return variant_put(db, &variant, &err);
}

static int put_build(struct build_record build)
{
	json_auto_t *none = json_array();
	build.refused_hosts = none;
	return build_put(db, &build, &err);
}

/* A purge takes transactions of its own. */
static int purge(int (*of_table)(struct db *, int64_t, struct error *), int64_t before)
{
	if (transaction_commit(&transaction, &err) < 0 || of_table(db, before, &err) < 0)
		return -1;
	return transaction_begin(&transaction, db, DURABLE, &err);
}

#define SNAPSHOT(id, ...) succeeds(put_snapshot((struct snapshot){ id, "", __VA_ARGS__ }))
#define SESSION(...) succeeds(put_session((struct session){ __VA_ARGS__ }))
#define SECRET(id, ...) succeeds(put_secret((struct stored_secret){ id, "", __VA_ARGS__ }))
#define TEMPLATE(...) succeeds(put_template((struct template){ __VA_ARGS__ }))
#define BUILD(id, ...) succeeds(put_build((struct build_record){ id, ORG, "t", __VA_ARGS__ }))
#define CACHED(key, image, ...) \
	succeeds(cache_put(db, &(struct cache_entry){ { key }, { image }, __VA_ARGS__ }, &err))

static int accounts(void)
{
	struct organisation org = { "org_a", "A", "a" };
	struct api_key key = { "key_0", ORG, "zero", { "digest_0" } };
	succeeds(organisation_put(db, &org, &err));
	succeeds(organisation_put(db, &(struct organisation){ "org_B", "B", "b" }, &err));
	finds(organisation_find(db, "b", &org, &err), org.id, "org_B");
	finds(organisation_find(db, ORG, &org, &err), org.slug, "one");
	misses(organisation_find(db, "ONE", &org, &err));
	lists(organisation_list(db, &first, &rows, &err), "org_1 org_B org_a");
	lists(organisation_list(db, &(struct page){ ORG, 1 }, &rows, &err), "org_B");

	succeeds(api_key_put(db, &key, &err));
	succeeds(api_key_mark_used(db, "key_1", 42, &err));
	require(api_key_find(db, "key_1", &key, &err) == 0 && key.last_used_at == 42);
	finds(api_key_find_by_digest(db, "digest_0", &key, &err), key.id, "key_0");
	require(key.last_used_at == 0);
	lists(api_key_list(db, ORG, &first, &rows, &err), "key_0 key_1");
	lists(api_key_list(db, "org_a", &first, &rows, &err), "");
	return 0;
}

static int sandboxes(void)
{
	SANDBOX("sbx_a", .scope = project, .state = SANDBOX_STOPPED);
	SANDBOX("sbx_B", .scope = user, .state = SANDBOX_SUSPENDED);
	SANDBOX("sbx_0", .state = SANDBOX_FAILED, .place = "sbx_c");
	lists(sandbox_list(db, ORG, &whole, &first, &rows, &err), "sbx_0 sbx_a sbx_B sbx_1");
	lists(sandbox_list(db, ORG, &whole, &(struct page){ "sbx_a", 1 }, &rows, &err), "sbx_B");
	lists(sandbox_list(db, ORG, &project, &(struct page){ "", 9, true }, &rows, &err),
	      "sbx_B sbx_a");
	lists(sandbox_list(db, ORG, &user, &first, &rows, &err), "sbx_B");
	OPERATION("op_1", "sbx_a");
	OPERATION("op_2", "sbx_B", .completed_at = 1);
	names_in_any_order(sandboxes_of_node(db, "", ON_NODE_ACTIVE, &texts, &err), "sbx_1 sbx_a");
	return 0;
}

static int a_sandbox_takes_along_what_only_it_had(void)
{
	SANDBOX("sbx_2");
	SESSION("ses_1", "sbx_1");
	SESSION("ses_2", "sbx_2");
	SNAPSHOT("kept", "sbx_1", .state = SNAPSHOT_READY);
	SNAPSHOT("periodic", "sbx_1", .tier = TIER_PERIODIC, SNAPSHOT_READY);
	SNAPSHOT("unfinished", "sbx_1");
	SECRET("inherited", "a", .sandbox_id = "sbx_1");
	OPERATION("op_1", "sbx_2", .snapshot_id = "kept");
	succeeds(secret_copy_to_forks(db, "sbx_1", "kept", &err));
	SECRET("own", "b", .sandbox_id = "sbx_1");
	succeeds(sandbox_remove(db, "sbx_1", &err));
	leaves("SELECT id FROM sandboxes", "sbx_2");
	leaves("SELECT id FROM sessions", "ses_2");
	leaves("SELECT id FROM snapshots WHERE doomed = 0", "kept");
	leaves("SELECT id FROM secrets", "inherited");
	leaves("SELECT sandbox_id FROM secret_holders", "sbx_2");
	return 0;
}

static int expiry_clocks(void)
{
	struct expiry found = { 0 };
	SANDBOX("sbx_2", .state = SANDBOX_PAUSED);
	SANDBOX("sbx_3", .state = SANDBOX_STOPPED);
	succeeds(expiry_note_use(db, "sbx_1", 20, 10, &err));
	succeeds(expiry_note_use(db, "sbx_1", 15, 12, &err));
	succeeds(expiry_note_use(db, "sbx_2", 5, 5, &err));
	succeeds(expiry_note_use(db, "sbx_3", 1, 1, &err));
	succeeds(expiry_note_use(db, "sbx_gone", 1, 1, &err));
	misses(expiry_find(db, "sbx_gone", &found, &err));
	succeeds(expiry_find(db, "sbx_1", &found, &err));
	require(found.accessed_at == 20 && found.commanded_at == 12 && found.due_at == NEVER);
	names(expiry_list_idle_in_memory(db, "", 20, &texts, &err), "sbx_2 sbx_1");
	names(expiry_list_idle_in_memory(db, "", 19, &texts, &err), "sbx_2");
	succeeds(expiry_set_due(db, "sbx_1", 9, &err));
	succeeds(expiry_set_due(db, "sbx_3", 8, &err));
	names(expiry_list_due(db, "", 9, &texts, &err), "sbx_3 sbx_1");

	require(found.ends_at == NEVER && found.terms.ending == VERB_DELETE);
	found.ends_at = 5;
	found.terms = (struct expiry_terms){ 6, VERB_STOP, 7 };
	succeeds(expiry_put_terms(db, &found, &err));
	succeeds(expiry_note_use(db, "sbx_1", 30, 30, &err));
	succeeds(expiry_find(db, "sbx_1", &found, &err));
	require(found.ends_at == 5 && found.terms.term_ms == 6 && found.terms.retention_ms == 7);
	require(found.terms.ending == VERB_STOP && found.accessed_at == 30 && found.due_at == 0);
	return 0;
}

static int operations(void)
{
	struct operation found = { 0 };
	counts(operation_next_place(db, "sbx_1", &number, &err), 0);
	OPERATION("op_1", "sbx_1", .place = 0, .snapshot_id = "snp_1", .completed_at = 5);
	OPERATION("op_2", "sbx_1", .scope = user, 2, VERB_STOP);
	OPERATION("op_3", "sbx_1", .place = 1, VERB_ROLLBACK, .snapshot_id = "snp_1");
	OPERATION("op_0", "sbx_gone", .snapshot_id = "snp_1", .completed_at = 5);
	counts(operation_next_place(db, "sbx_1", &number, &err), 3);
	require(operation_find(db, "op_2", &found, &err) == 0 && found.verb == VERB_STOP);
	finds(operation_find_last(db, "sbx_1", &found, &err), found.id, "op_2");
	lists(operation_list_unfinished(db, "sbx_1", &rows, &err), "op_3 op_2");
	lists(operation_list_from(db, ORG, &whole, "sbx_1", 1, &rows, &err), "op_3 op_2");
	lists(operation_list_from(db, ORG, &project, "sbx_1", 0, &rows, &err), "op_2");
	lists(operation_list_creates_from(db, "snp_1", &rows, &err), "op_0 op_1");

	json_auto_t *arguments = json_pack("{ss}", "a", AWKWARD);
	succeeds(operation_set_arguments(db, "op_2", arguments, &err));
	json_auto_t *set = operation_arguments(db, "op_2", &err);
	json_auto_t *unset = operation_arguments(db, "op_1", &err);
	require(json_equal(set, arguments) && json_equal(unset, empty));

	SANDBOX("sbx_2");
	OPERATION("op_last", "sbx_2", .completed_at = 5);
	succeeds(purge(operation_purge, 4));
	leaves("SELECT id FROM operations", "op_0 op_1 op_2 op_3 op_last");
	succeeds(purge(operation_purge, 5));
	leaves("SELECT id FROM operations", "op_2 op_3 op_last");
	return 0;
}

static int replays(void)
{
	struct idempotency_record found = { 0 };
	succeeds(idempotency_record_put(
		db, &(struct idempotency_record){ { "old" }, { "f" }, "op_1", 1 }, &err));
	succeeds(idempotency_record_put(
		db, &(struct idempotency_record){ { "new" }, { "f" }, "op_2", 2 }, &err));
	succeeds(purge(idempotency_record_purge, 2));
	misses(idempotency_record_find(db, "old", &found, &err));
	finds(idempotency_record_find(db, "new", &found, &err), found.result_id, "op_2");
	return 0;
}

static int sessions(void)
{
	scoped(session) found = { 0 };
	SESSION("a", "sbx_1", .state = SESSION_CLOSED, .pid = 7, .created_at = 1, .revoked_at = 3);
	SESSION("b", "sbx_1", .state = SESSION_OPEN, .pid = 7, .created_at = 2);
	SESSION("c", "sbx_1", .kind = SESSION_TERMINAL, .token_expires_at = 10, .updated_at = 9);
	require(session_find(db, "sbx_1", "b", &found, &err) == 0 && found.pid == 7);
	misses(session_find(db, "sbx_2", "b", &found, &err));
	finds(session_find_by_token(db, "token_c", &found, &err), found.id, "c");
	finds(session_find_by_pid(db, "sbx_1", 7, &found, &err), found.id, "b");
	misses(session_find_by_pid(db, "sbx_1", 0, &found, &err));
	lists(session_list(db, "sbx_1", "", &first, &rows, &err), "a b c");
	lists(session_list(db, "sbx_1", "terminal", &first, &rows, &err), "c");
	counts(session_revoked_at(db, "sbx_1", "a", &number, &err), 3);
	counts(session_count(db, "sbx_1", &number, &err), 3);
	counts(session_count_open(db, "sbx_1", &number, &err), 1);
	counts(session_count_pending(db, "sbx_1", 9, &number, &err), 1);
	counts(session_count_pending(db, "sbx_1", 10, &number, &err), 0);
	names(session_list_old(db, "sbx_1", 10, 0, &texts, &err), "b a");
	names(session_list_old(db, "sbx_1", 11, 2, &texts, &err), "a");
	succeeds(purge(session_purge, 9));
	succeeds(session_remove(db, "sbx_1", "c", &err));
	leaves("SELECT id FROM sessions", "b");
	return 0;
}

static int open_sessions_are_copied(void)
{
	scoped(session) found = { 0 };
	SESSION("a", "sbx_1", .state = SESSION_CLOSED);
	for (int64_t seq = 1; seq <= 2; seq++) {
		SESSION("b", "sbx_1", .state = SESSION_OPEN, .last_seq = seq,
			.token_expires_at = 9);
		succeeds(session_copy_open(db, "sbx_1", "snp_1", &err));
		finds(session_find(db, "snp_1", "b", &found, &err), found.token_digest.hex, "1b");
		require(found.last_seq == seq && found.token_expires_at == 0);
	}
	succeeds(session_remove_all(db, "sbx_1", &err));
	leaves("SELECT sandbox_id || id FROM sessions", "snp_1b");
	return 0;
}

static int snapshots(void)
{
	scoped(snapshot) found = { 0 };
	SNAPSHOT("snp_a", "sbx_1", "x", user, TIER_MANUAL, SNAPSHOT_READY, .size_bytes = 5);
	SNAPSHOT("snp_B", "sbx_2", "x", .state = SNAPSHOT_READY);
	SNAPSHOT("snp_c", "sbx_2", "x", .tier = TIER_PERIODIC, .created_at = 8);
	SNAPSHOT("snp_d", "sbx_2", .tier = TIER_FORK, .created_at = 9);
	require(snapshot_find(db, "snp_a", &found, &err) == 0 && found.size_bytes == 5);
	finds(snapshot_find_by_label(db, ORG, &whole, "", "x", &found, &err), found.id, "snp_a");
	finds(snapshot_find_by_label(db, ORG, &whole, "sbx_2", "x", &found, &err), found.id,
	      "snp_c");
	lists(snapshot_list(db, ORG, &whole, "", &first, &rows, &err), "snp_c snp_a snp_B");
	lists(snapshot_list(db, ORG, &whole, "sbx_2", &first, &rows, &err), "snp_c snp_B");
	lists(snapshot_list(db, ORG, &project, "", &first, &rows, &err), "snp_a");
	counts(snapshot_last_periodic(db, "sbx_2", &number, &err), 8);
	counts(snapshot_count(db, ORG, &number, &err), 2);
	succeeds(snapshot_mark_deleted(db, "snp_a", &err));
	counts(snapshot_count(db, ORG, &number, &err), 1);
	SESSION("a", "snp_a");
	succeeds(snapshot_remove(db, "snp_a", &err));
	misses(snapshot_find(db, "snp_a", &found, &err));
	leaves("SELECT id FROM sessions", "");
	return 0;
}

static int old_snapshots_are_collected(void)
{
	SNAPSHOT("1", "sbx_1", .tier = TIER_PERIODIC, SNAPSHOT_READY);
	SNAPSHOT("2", "sbx_1", .tier = TIER_PERIODIC, SNAPSHOT_READY);
	SNAPSHOT("3", "sbx_1", .tier = TIER_PERIODIC, SNAPSHOT_FAILED);
	SNAPSHOT("4", "sbx_1", .tier = TIER_PERIODIC, SNAPSHOT_READY);
	SNAPSHOT("0", "sbx_1", .state = SNAPSHOT_READY);
	succeeds(snapshot_mark_old_deleted(db, "sbx_1", TIER_PERIODIC, "4", 2, &err));
	OPERATION("op_1", "sbx_1"); /* a NULL among those in use must not hide the rest */
	names_in_any_order(snapshot_list_collectable(db, &texts, &err), "1 3");
	OPERATION("op_2", "sbx_2", .snapshot_id = "1");
	names(snapshot_list_collectable(db, &texts, &err), "3");
	return 0;
}

static int secrets(void)
{
	scoped(stored_secret) found = { 0 };
	SECRET("of_org", "n");
	SECRET("of_project", "n", project);
	SECRET("of_user", "n", user);
	SECRET("of_sandbox", "n", .sandbox_id = "sbx_1");
	SECRET("other", "m", { "q", "" });
	finds(secret_find(db, ORG, "other", &found, &err), found.name, "m");
	misses(secret_find(db, "org_2", "other", &found, &err));
	finds(secret_find_for(db, ORG, &whole, "", "n", &found, &err), found.id, "of_org");
	finds(secret_find_for(db, ORG, &project, "", "n", &found, &err), found.id, "of_project");
	finds(secret_find_for(db, ORG, &user, "sbx_2", "n", &found, &err), found.id, "of_user");
	finds(secret_find_for(db, ORG, &user, "sbx_1", "n", &found, &err), found.id, "of_sandbox");
	finds(secret_find_for(db, ORG, &user, "", "of_org", &found, &err), found.id, "of_org");
	misses(secret_find_for(db, ORG, &user, "", "m", &found, &err));
	lists(secret_list(db, ORG, &project, "", &first, &rows, &err), "of_org of_project of_user");
	lists(secret_list(db, ORG, &whole, "m", &first, &rows, &err), "other");
	succeeds(secret_remove(db, "of_sandbox", &err));
	counts(secret_count(db, ORG, &number, &err), 4);

	json_auto_t *value = json_pack("{si}", "a", 1);
	succeeds(setting_put(db, "set", empty, &err));
	succeeds(setting_put(db, "set", value, &err));
	json_auto_t *set = setting_get(db, "set", &err), *unset = setting_get(db, "unset", &err);
	require(json_equal(set, value) && json_equal(unset, empty));
	return 0;
}

static int templates(void)
{
	scoped(template) found = { 0 };
	struct owner own = owner_of(ORG, &project);
	json_auto_t *policy = json_pack("{ss}", "secret", "SEC_1");
	TEMPLATE("1", "t", { SHARED_OWNER }, .network_policy = policy);
	TEMPLATE("2", "t", owner_of(ORG, &whole));
	TEMPLATE("3", "t", own);
	TEMPLATE("4", "t", owner_of("org_2", &whole), .network_policy = policy);
	SANDBOX("sbx_2", .network_policy = policy);
	finds(template_find(db, &own, "t", &found, &err), found.id, "3");
	finds(template_find_visible(db, ORG, &user, "t", &found, &err), found.id, "3");
	finds(template_find_visible(db, "org_3", &user, "t", &found, &err), found.id, "1");
	lists(template_list_visible(db, ORG, &whole, &first, &rows, &err), "1 2");
	lists(template_list_related(db, ORG, &whole, &first, &rows, &err), "1 2 3");
	finds(template_find_related(db, ORG, &whole, "3", &found, &err), found.id, "3");
	misses(template_find_related(db, ORG, &whole, "4", &found, &err));
	counts(template_count(db, ORG, &number, &err), 2);
	bool is_mentioned;
	require(policies_mention(db, ORG, "sec_1", &is_mentioned, &err) == 0 && is_mentioned);
	require(policies_mention(db, ORG, "sec_2", &is_mentioned, &err) == 0 && !is_mentioned);
	succeeds(template_remove(db, "3", &err));
	misses(template_find(db, &own, "t", &found, &err));
	return 0;
}

static int tags(void)
{
	scoped(variant) found = { 0 };
	TEMPLATE("1", "t", { SHARED_OWNER });
	succeeds(put_variant("abc", 1) || put_variant("abd", 2) || put_variant("fff", 3));
	static const char *const all[][2] = { { "a", "fff" },    { "a", "abc" },
					      { "B", "abc" },    { "@abc", "abc" },
					      { "@abd", "abd" }, { "@fff", "fff" } };
	FOREACH(tag, all)
		succeeds(tag_put(db, "1", (*tag)[0], (*tag)[1], &err));
	counts(tag_count(db, "1", &number, &err), 5);
	names(tag_list(db, "1", "abc", &texts, &err), "B a");
	lists(variant_list(db, "1", &rows, &err), "fff abd abc");
	finds(tag_resolve(db, "1", "a", "", &found, &err), found.digest.hex, "abc");
	finds(tag_resolve(db, "1", "", "AB", &found, &err), found.digest.hex, "abc");
	misses(tag_resolve(db, "1", "b", "", &found, &err));
	succeeds(tag_remove(db, "1", "B", &err));
	succeeds(tag_remove_variant(db, "1", "fff", &err));
	succeeds(tag_remove_untagged(db, &(struct owner){ SHARED_OWNER }, "other", &err));
	leaves("SELECT tag FROM tags", "@abc @abd a");
	succeeds(tag_remove_untagged(db, &(struct owner){ SHARED_OWNER }, "", &err));
	leaves("SELECT tag FROM tags", "@abc a");

	SNAPSHOT("snp_1", "sbx_1");
	succeeds(put_variant("in_sandbox", 0) || put_variant("in_snapshot", 0));
	succeeds(variant_purge(db, &err));
	leaves("SELECT digest FROM variants", "abc in_sandbox in_snapshot");
	finds(variant_find(db, "abc", &found, &err), found.image.hex, "image_abc");
	return 0;
}

static int builds(void)
{
	scoped(build_record) found = { 0 };
	BUILD("bld_0", .owner = { "p" });
	succeeds(build_put_log(db, &(struct build_record){ "bld_0", .log_offset = 7 }, "kept",
			       &err));
	finds(build_find(db, "bld_0", &found, &err), found.log, "kept");
	succeeds(db_execute(db, "DELETE FROM builds", NULL, &err));
	BUILD("bld_1", .owner = { "o" }, BUILD_SUCCEEDED, { "d" }, .completed_at = 1);
	BUILD("bld_2", .owner = { "o" }, BUILD_SUCCEEDED, { "d" }, .completed_at = 2);
	BUILD("bld_3", .owner = { "o" }, BUILD_RUNNING, .log = AWKWARD);
	finds(build_find_maker(db, ORG, "d", &found, &err), found.id, "bld_2");
	succeeds(purge(build_purge, 1));
	succeeds(build_fail_unfinished(db, "", "why", &err));
	leaves("SELECT id || state FROM builds", "bld_2succeeded bld_3failed");
	finds(build_find(db, "bld_3", &found, &err), found.error, "why");
	require(found.completed_at && text_equal(found.log, AWKWARD));
	SANDBOX("sbx_2", .parent_id = "bld_3");
	SANDBOX("sbx_3", .parent_id = "sbx_1");
	names(build_list_sandboxes(db, "", &texts, &err), "sbx_2");
	return 0;
}

static int the_cache_of_builds(void)
{
	struct cache_entry found = { 0 };
	succeeds(image_put(db, "i", 100, &err));
	SNAPSHOT("snp_1", "sbx_1", .size_bytes = 10);
	BUILD("bld_1", .owner = { "busy" }, .created_at = 1);
	CACHED("held", "i", { "busy" }, .is_transient = true, 1);
	CACHED("stale", "i", { "o" }, .used_at = 1);
	CACHED("large", "i", { "o" }, .used_at = 2);
	CACHED("small", "i", { "o" }, "snp_1", .used_at = 3);
	finds(cache_find(db, "small", &found, &err), found.snapshot_id, "snp_1");
	misses(cache_find(db, "held", &found, &err));
	succeeds(cache_trim(db, 2, 1000, &err));
	leaves("SELECT digest FROM build_cache", "held large small");
	succeeds(cache_trim(db, 0, 109, &err));
	leaves("SELECT digest FROM build_cache", "held small");
	succeeds(cache_release_all(db, &(struct owner){ "o" }, &err));
	misses(cache_find(db, "small", &found, &err));
	return 0;
}

static int images(void)
{
	for (const char *const *image = STRINGS("cached", "image_in_doomed", "unused"); *image;
	     image++)
		succeeds(image_put(db, *image, 1LL << 40, &err));
	succeeds(image_put(db, "cached", 1, &err));
	counts(image_size(db, "cached", &number, &err), 1LL << 40);
	CACHED("step", "cached", { "o" });
	SNAPSHOT("snp_1", "sbx_1", .is_deleted = true);
	succeeds(put_variant("in_sandbox", 0) || put_variant("in_doomed", 0));
	names_in_any_order(image_list_in_use(db, &texts, &err), "cached image_in_sandbox");
	names(image_list_unused(db, &texts, &err), "unused");
	succeeds(image_remove(db, "unused", &err));
	counts(image_size(db, "unused", &number, &err), 0);
	return 0;
}

static int warm_pools(void)
{
	TEMPLATE("1", "t", { SHARED_OWNER });
	succeeds(warm_pool_put(db, &(struct warm_pool){ "a", "1", "t" }, &err));
	succeeds(warm_pool_put(db, &(struct warm_pool){ "B", "1", "t" }, &err));
	lists(warm_pool_list(db, &rows, &err), "B a");
	succeeds(warm_pool_remove(db, "B", &err));
	misses(warm_pool_remove(db, "B", &err));
	succeeds(template_remove(db, "1", &err));
	lists(warm_pool_list(db, &rows, &err), "");
	return 0;
}

static int ports_and_their_defaults(void)
{
	scoped(port_defaults) defaults = { 0 };
	struct exposure port;
	require(port_defaults_find(db, "sbx_1", &defaults, &err) == 0 && !defaults.is_public);
	require(exposure_find(db, "sbx_1", 80, &port, &err) == 0 && !port.is_public);
	defaults.is_public = true;
	json_object_set_new(defaults.proxy_options, "mask", json_string(AWKWARD));
	succeeds(port_defaults_put(db, "sbx_1", &defaults, &err));
	finds(port_defaults_find(db, "sbx_1", &defaults, &err),
	      json_get_text(defaults.proxy_options, "mask"), AWKWARD);
	require(exposure_find(db, "sbx_1", 80, &port, &err) == 0 && port.is_public);
	succeeds(exposure_put(db, &(struct exposure){ "sbx_1", 443 }, &err));
	succeeds(exposure_put(db, &(struct exposure){ "sbx_1", 80, PROTOCOL_HTTP }, &err));
	require(exposure_find(db, "sbx_1", 80, &port, &err) == 0 && !port.is_public);
	succeeds(exposure_list(db, "sbx_1", &rows, &err));
	require(rows.count == 2 && ((struct exposure *)rows.items)->port == 80);
	return 0;
}

static int token_holders(void)
{
	SANDBOX("sbx_2");
	succeeds(token_holder_put(db, &(struct token_holder){ "sbx_1", "key_1" }, &err));
	succeeds(token_holder_put(db, &(struct token_holder){ "sbx_2", "key_1" }, &err));
	succeeds(token_holder_put(db, &(struct token_holder){ "sbx_2", "key_1" }, &err));
	lists(token_holder_list(db, "", &BEFORE_FIRST_HOLDER, 9, &rows, &err), "sbx_2 sbx_1");
	lists(token_holder_list(db, "", &BEFORE_FIRST_HOLDER, 1, &rows, &err), "sbx_2");
	lists(token_holder_list(db, "", &(struct token_holder){ "sbx_2", "key_1" }, 9, &rows, &err),
	      "sbx_1");
	lists(token_holder_list(db, "sbx_1", &BEFORE_FIRST_HOLDER, 9, &rows, &err), "sbx_1");
	return 0;
}

static int quotas(void)
{
	struct quota quota;
	struct amounts used;
	require(quota_find(db, ORG, &quota, &err) == 0 && quota.most.running == NO_LIMIT);
	succeeds(quota_put(db, &(struct quota){ ORG, { 1, 0, NO_LIMIT, 4 } }, &err));
	require(quota_find(db, ORG, &quota, &err) == 1 && quota.most.running == 0 &&
		quota.most.memory_mib == 4);
	SANDBOX("sbx_2", .state = SANDBOX_CREATING, .resolved = { 2, 256 });
	SANDBOX("sbx_3", .state = SANDBOX_SUSPENDED, .resolved = { 4, 512 });
	succeeds(quota_measure(db, ORG, &used, &err));
	require(used.sandboxes == 3 && used.running == 2 && used.vcpu == 2 &&
		used.memory_mib == 256);
	return 0;
}

static int each_node_has_its_share(void)
{
	SANDBOX("sbx_2", .state = SANDBOX_RUNNING, .node_id = "a");
	SANDBOX("sbx_3", .state = SANDBOX_SUSPENDED, .node_id = "a");
	SANDBOX("sbx_4", .state = SANDBOX_STOPPED, .node_id = "a", .archive = "par_1");
	SANDBOX("sbx_5", .state = SANDBOX_RUNNING, .node_id = "b");
	succeeds(operation_put(db, &(struct operation){ "op_1", ORG, "sbx_4" }, &err));
	names_in_any_order(sandboxes_of_node(db, "a", ON_NODE_ALL, &texts, &err),
			   "sbx_2 sbx_3 sbx_4");
	names_in_any_order(sandboxes_of_node(db, "a", ON_NODE_ACTIVE, &texts, &err), "sbx_2 sbx_4");
	names(sandboxes_of_node(db, "a", ON_NODE_QUEUED, &texts, &err), "sbx_4");
	names(sandboxes_of_node(db, "a", ON_NODE_UNARCHIVED, &texts, &err), "sbx_3");
	succeeds(expiry_note_use(db, "sbx_2", 1, 1, &err));
	succeeds(expiry_note_use(db, "sbx_5", 1, 1, &err));
	names(expiry_list_idle_in_memory(db, "b", 1, &texts, &err), "sbx_5");
	succeeds(image_put(db, "image", 1, &err));
	names(images_list_known(db, &texts, &err), "image");
	names(archives_list_known(db, &texts, &err), "image par_1");
	json_auto_t *by_node = sandbox_counts_by_node(db, &err);
	require(json_object_size(by_node) == 2 && json_get_int(by_node, "a") == 3);
	return 0;
}

static int leases_of_members(void)
{
	struct member node = { "a", "first", "a:1", "1", ROLE_NODE, .report = empty };
	succeeds(member_enter(db, &node, &err));
	succeeds(member_enter(
		db, &(struct member){ "b", "server", "b:1", "1", ROLE_API, .report = empty },
		&err));
	succeeds(member_set_draining(db, "a", true, &err));
	names(members_expire(db, HOURS(1), &texts, &err), "");
	require(member_renew(db, &node, &err) == 0 && node.is_draining);
	SANDBOX("sbx_2", .node_id = "a", .updated_at = 7);
	counts(sandbox_is_held(db, "sbx_2", "a", 7, &number, &err), 1);
	counts(sandbox_is_held(db, "sbx_2", "a", 6, &number, &err), 0);

	names(members_expire(db, -HOURS(1), &texts, &err), "first");
	lists(member_list(db, ROLE_API, &rows, &err), "");
	misses(member_renew(db, &node, &err));
	counts(sandbox_is_held(db, "sbx_2", "a", 7, &number, &err), 0);
	succeeds(member_enter(db, &node, &err));
	require(member_renew(db, &node, &err) == 0 && node.is_draining);
	succeeds(member_remove(db, "a", &err));
	names(sandboxes_of_node(db, "a", ON_NODE_ALL, &texts, &err), "");
	return 0;
}

static int orphans(void)
{
	succeeds(member_enter(
		db, &(struct member){ "a", "first", "a:1", "1", ROLE_NODE, .report = empty },
		&err));
	SANDBOX("sbx_2", .state = SANDBOX_SUSPENDED, .archive = "par_1");
	SANDBOX("sbx_3", .state = SANDBOX_FAILED);
	succeeds(sandboxes_give_all_to(db, "a", &err));
	names(orphans_list(db, true, &texts, &err), "");
	succeeds(member_give_up(db, "a", &err));
	names(orphans_list(db, false, &texts, &err), "sbx_1");
	names_in_any_order(orphans_list(db, true, &texts, &err), "sbx_1 sbx_2");
	succeeds(operation_put(db, &(struct operation){ "op_1", ORG, "sbx_3" }, &err));
	succeeds(operation_put(db, &(struct operation){ "op_2", ORG, "sbx_gone" }, &err));
	names_in_any_order(orphans_list(db, false, &texts, &err), "sbx_1 sbx_3");
	succeeds(orphans_fail_work(db, &err));
	leaves("SELECT id FROM operations WHERE state = 'failed'", "op_2");
	return 0;
}

static int paces(void)
{
	struct stored_secret secret = { .hosts = empty,
					.metadata = empty,
					.sealed = "s",
					.rate_requests = 2,
					.rate_seconds = 86400 };
	text_copy(secret.id, "id");
	text_copy(secret.org_id, ORG);
	text_copy(secret.name, "name");
	succeeds(secret_put(db, &secret, &err));
	counts(secret_take_turn(db, &secret, &number, &err), 0);
	counts(secret_take_turn(db, &secret, &number, &err), 0);
	require(secret_take_turn(db, &secret, &number, &err) == 0 &&
		(number / 1000000 + HOURS(1) / 2) / HOURS(1) == 12);
	secret.rate_requests = 1;
	counts(secret_take_turn(db, &secret, &number, &err), 0);
	require(secret_take_turn(db, &secret, &number, &err) == 0 && number > 0);
	return 0;
}

int main(void)
{
	const struct CMUnitTest both[] = {
		FURNISHED(accounts),
		FURNISHED(sandboxes),
		FURNISHED(a_sandbox_takes_along_what_only_it_had),
		FURNISHED(expiry_clocks),
		FURNISHED(operations),
		FURNISHED(replays),
		FURNISHED(sessions),
		FURNISHED(open_sessions_are_copied),
		FURNISHED(snapshots),
		FURNISHED(old_snapshots_are_collected),
		FURNISHED(secrets),
		FURNISHED(templates),
		FURNISHED(tags),
		FURNISHED(builds),
		FURNISHED(the_cache_of_builds),
		FURNISHED(images),
		FURNISHED(warm_pools),
		FURNISHED(ports_and_their_defaults),
		FURNISHED(token_holders),
		FURNISHED(quotas),
		FURNISHED(each_node_has_its_share),
	};
	const struct CMUnitTest postgres[] = { FURNISHED(leases_of_members), FURNISHED(orphans),
					       FURNISHED(paces) };
	int failed = ON_SQLITE(both);
	failed += ON_POSTGRES(both);
	failed += ON_POSTGRES(postgres);
	return failed != 0;
}

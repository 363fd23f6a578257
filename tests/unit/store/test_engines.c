/* What db.h promises of either engine. test_postgres.c has what only a server can do. */
#include "db_fixture.h"
#include "store/sql/sealing.h"
#include "store/tables/migrations.h"
#include "store/tables/sandboxes/expiry.h"
#include "store/tables/sandboxes/ports.h"
#include "store/tables/upgrade.h"

static int records_come_back_as_they_were_put(void)
{
	scoped(sandbox) found = { 0 };
	json_auto_t *policy = json_pack("{ss}", "A", AWKWARD);
	SANDBOX("sbx_2", .name = "replaced");
	SANDBOX("sbx_2", .name = AWKWARD, .state = SANDBOX_PAUSED, .network_policy = policy,
		.created_at = INT64_MAX, .updated_at = INT64_MIN);
	succeeds(transaction_commit(&transaction, &err));
	succeeds(db_migrate(db, &err));
	finds(sandbox_find(db, "sbx_2", &found, &err), found.name, AWKWARD);
	require(json_equal(found.network_policy, policy) && !found.vmm[0]);
	require(found.state == SANDBOX_PAUSED);
	require(found.created_at == INT64_MAX && found.updated_at == INT64_MIN);
	misses(sandbox_find(db, "' OR ''='", &found, &err));
	return 0;
}

static int text_that_is_not_utf8_does_no_harm(void)
{
	struct operation found = { 0 };
	OPERATION("op_1", "sbx_1", .error_message = "cut caf\xc3");
	finds(operation_find(db, "op_1", &found, &err), found.error_message, "cut caf?");
	require(operation_find(db, "op_\xff", &found, &err) < 0);
	require(err.kind == ERR_NOT_FOUND || err.kind == ERR_INVALID);
	return 0;
}

static int values_have_the_same_types(void)
{
	counts(db_number(db, "SELECT $2 + 1", PARAMS(TEXT("unused"), INT(1LL << 40), INT(0)),
			 &number, &err),
	       (1LL << 40) + 1);
	counts(db_number(db, "SELECT sum(surfaces) FROM api_keys", NULL, &number, &err), 3);
	counts(db_number(db, "SELECT $1 IS NULL", PARAMS(TEXT(NULL)), &number, &err), 1);
	counts(db_number(db, "SELECT $1", PARAMS(INT(7)), &number, &err), 7);
	names(db_texts(db, "SELECT $1", PARAMS(TEXT("007")), &texts, &err), "007");
	succeeds(db_extend_timeouts(db, &err));
	return 0;
}

static int references_are_checked(void)
{
	const struct api_key orphan = { "key_2", "org_none", "n", { "e" } };
	require(api_key_put(db, &orphan, &err) < 0);
	require(strcasestr(err.text, "foreign key"));
	return 0;
}

static void count_sandboxes(void *count)
{
	db_number(db, "SELECT count(*) FROM sandboxes", NULL, count, &err);
}

static int others_never_see_an_abandoned_transaction(void)
{
	scoped(sandbox) found = { 0 };
	scoped(task) other = { 0 };
	succeeds(transaction_commit(&transaction, &err));
	succeeds(transaction_begin(&transaction, db, LAZY, "sbx_1", &err));
	succeeds(sandbox_remove(db, "sbx_1", &err));
	counts(db_number(db, "SELECT count(*) FROM sandboxes", NULL, &number, &err), 0);
	succeeds(task_start(&other, count_sandboxes, &number, &err));
	require(task_await(&other, NEVER) && number == 1);
	transaction_clear(&transaction);
	succeeds(sandbox_find(db, "sbx_1", &found, &err));
	return 0;
}

static int a_newer_schema_is_refused(void)
{
	succeeds(db_execute(db, "INSERT INTO migrations VALUES (999)", NULL, &err));
	succeeds(transaction_commit(&transaction, &err));
	fails(db_migrate(db, &err), ERR_PRECONDITION);
	return 0;
}

static int what_was_stored_in_the_clear_is_sealed(void)
{
	static const char plain[] = "{\"TOKEN\":\"hunter2\"}";
	const struct digest fingerprint = { "abc" };
	scoped(sandbox) found = { 0 };
	for (int i = 0; i < 100; i++) {
		struct sandbox sandbox = { 0 };
		text_print(sandbox.id, "sbx_x%d", i);
		succeeds(put_sandbox(sandbox));
	}
	succeeds(db_execute(db, "UPDATE sandboxes SET env = $1", PARAMS(TEXT(plain)), &err));
	succeeds(db_execute(db, "INSERT INTO replays VALUES ('r', $1, 'op_1', 1)",
			    PARAMS(TEXT(fingerprint.hex)), &err));
	succeeds(transaction_commit(&transaction, &err));
	for (int start = 0; start < 2; start++)
		succeeds(upgrade_seal_columns(db, &err));
	counts(db_number(db, "SELECT count(*) FROM sandboxes WHERE env LIKE 'v1:%'", NULL, &number,
			 &err),
	       101);
	finds(sandbox_find(db, "sbx_x99", &found, &err), json_get_text(found.env, "TOKEN"),
	      "hunter2");
	const struct digest blind = sealing_blind(db, &fingerprint);
	names(db_texts(db, "SELECT fingerprint FROM replays", NULL, &texts, &err), blind.hex);
	return 0;
}

/* More sandboxes than one batch. The first has no lease, and the second a lease without notes. */
static int fill_as_the_first_release(void)
{
	static const char notes[] =
		"{\"egress\":{\"allowOut\":[\"caf\xc3\xa9.test\"]},\"internet\":false,"
		"\"ingress\":{\"httpsPorts\":[443]}}";
	succeeds(db_migrate_to(db, 8, &err));
	succeeds(transaction_begin(&transaction, db, DURABLE, "test", &err));
	succeeds(organisation_put(db, &(struct organisation){ ORG, "One", "one" }, &err));
	for (int i = 0; i < 100; i++) {
		struct path id = path_of("sbx_%d", i);
		succeeds(db_execute(
			db,
			"INSERT INTO sandboxes (id, org_id, state, template, template_digest, "
			"requested_vcpu, requested_memory_mib, requested_disk_mib, vcpu, "
			"memory_mib, disk_mib, env, metadata, created_at, updated_at, "
			"network_policy) VALUES ($1, $2, 'running', 't', 'd', 0, 0, 0, 1, 1, 1, "
			"'{}', '{}', 1, 1, '{\"version\":\"v1\"}')",
			PARAMS(TEXT(id.text), TEXT(ORG)), &err));
		succeeds(db_execute(db, "INSERT INTO activity VALUES ($1, 11, 12, 13)",
				    PARAMS(TEXT(id.text)), &err));
		if (i > 0)
			succeeds(db_execute(
				db, "INSERT INTO leases VALUES ($1, 21, 22, 'stop', 23, $2, $3)",
				PARAMS(TEXT(id.text), INT(i > 1), TEXT(i > 1 ? notes : "{}")),
				&err));
	}
	succeeds(db_execute(
		db, "UPDATE sandboxes SET parent_id = 'bld_1' WHERE id IN ('sbx_2', 'sbx_3')", NULL,
		&err));
	succeeds(db_execute(db, "UPDATE sandboxes SET template = 'shared build' WHERE id = 'sbx_3'",
			    NULL, &err));
	succeeds(db_execute(db, "INSERT INTO ports VALUES ('sbx_99', 80, 'http', 0, 0, 1, 1)", NULL,
			    &err));
	succeeds(transaction_commit(&transaction, &err));
	return 0;
}

static int the_first_releases_records_are_carried_over(void)
{
	succeeds(transaction_commit(&transaction, &err));
	const uint8_t *key = db->sealing_key;
	db = new_db();
	int failed_line = fill_as_the_first_release();
	if (failed_line)
		return failed_line;
	succeeds(db_migrate(db, &err));
	db->sealing_key = key;
	succeeds(upgrade_seal_columns(db, &err));

	struct expiry expiry = { 0 };
	struct exposure port;
	scoped(port_defaults) defaults = { 0 };
	scoped(sandbox) sandbox = { 0 };
	succeeds(expiry_find(db, "sbx_0", &expiry, &err));
	require(expiry.ends_at == NEVER && expiry.terms.ending == VERB_DELETE &&
		expiry.due_at == 13);
	require(exposure_find(db, "sbx_0", 81, &port, &err) == 0 && !port.is_public);
	require(exposure_find(db, "sbx_1", 81, &port, &err) == 0 && !port.is_public);
	succeeds(sandbox_find(db, "sbx_1", &sandbox, &err));
	require(json_object_size(sandbox.network_policy) == 1);
	require(sandbox.kind == SANDBOX_OF_USER && !sandbox.is_admin_only);
	succeeds(sandbox_find(db, "sbx_2", &sandbox, &err));
	require(sandbox.kind == SANDBOX_OF_BUILD && !sandbox.is_admin_only);
	succeeds(sandbox_find(db, "sbx_3", &sandbox, &err));
	require(sandbox.kind == SANDBOX_OF_BUILD && sandbox.is_admin_only);

	succeeds(expiry_find(db, "sbx_99", &expiry, &err));
	require(expiry.accessed_at == 11 && expiry.commanded_at == 12 && expiry.ends_at == 22);
	require(expiry.terms.term_ms == 21 && expiry.terms.retention_ms == 23 &&
		expiry.terms.ending == VERB_STOP);
	require(exposure_find(db, "sbx_99", 81, &port, &err) == 0 && port.is_public);
	require(exposure_find(db, "sbx_99", 80, &port, &err) == 0 && !port.is_public);
	json_auto_t *options = json_pack("{s[i]}", "httpsPorts", 443);
	succeeds(port_defaults_find(db, "sbx_99", &defaults, &err));
	require(json_equal(defaults.proxy_options, options));
	json_auto_t *policy =
		json_pack("{ss s{s{s[s]} sb}}", "version", "v1", POLICY_WORDING, "egress",
			  "allowOut", "caf\xc3\xa9.test", "internet", false);
	succeeds(sandbox_find(db, "sbx_99", &sandbox, &err));
	require(json_equal(sandbox.network_policy, policy));
	counts(db_number(db, "SELECT count(*) FROM sandboxes WHERE network_policy LIKE 'v1:%'",
			 NULL, &number, &err),
	       100);
	return 0;
}

static int a_sealed_value_opens_only_in_its_column_and_with_its_key(void)
{
	scoped(sandbox) found = { 0 };
	json_auto_t *policy = json_pack("{ss}", "A", "b");
	SANDBOX("sbx_2", .network_policy = policy);
	SANDBOX("sbx_3", .network_policy = policy);
	succeeds(db_execute(db, "UPDATE sandboxes SET env = network_policy WHERE id = 'sbx_2'",
			    NULL, &err));
	succeeds(transaction_commit(&transaction, &err));
	fails(sandbox_find(db, "sbx_2", &found, &err), ERR_INTERNAL);
	succeeds(sandbox_find(db, "sbx_3", &found, &err));
	static const uint8_t other_key[32] = { 2 };
	db->sealing_key = other_key;
	fails(sandbox_find(db, "sbx_3", &found, &err), ERR_INTERNAL);
	return 0;
}

static int the_schema_waits_for_members_of_the_first_release(void)
{
	succeeds(db_execute(db, "DELETE FROM migrations WHERE version > 8", NULL, &err));
	succeeds(db_execute(db,
			    "INSERT INTO members VALUES "
			    "('node_1', 'node', 'old', '', '0.1.0', 0, 0, 1, $1, '{}', 0)",
			    PARAMS(INT(wall_ms())), &err));
	succeeds(transaction_commit(&transaction, &err));
	fails(db_migrate(db, &err), ERR_UNAVAILABLE);
	require(text_after(err.text, "old still runs release 0.1.0"));
	return 0;
}

static int sqlite_writes_only_in_a_transaction(void)
{
	transaction_clear(&transaction);
	fails(sandbox_remove(db, "sbx_1", &err), ERR_INTERNAL);
	return 0;
}

int main(void)
{
	const struct CMUnitTest both[] = {
		FIXTURE_TEST(records_come_back_as_they_were_put),
		FIXTURE_TEST(text_that_is_not_utf8_does_no_harm),
		FIXTURE_TEST(values_have_the_same_types),
		FIXTURE_TEST(references_are_checked),
		FIXTURE_TEST(others_never_see_an_abandoned_transaction),
		FIXTURE_TEST(a_newer_schema_is_refused),
		FIXTURE_TEST(what_was_stored_in_the_clear_is_sealed),
		FIXTURE_TEST(the_first_releases_records_are_carried_over),
		FIXTURE_TEST(a_sealed_value_opens_only_in_its_column_and_with_its_key),
		FIXTURE_TEST(the_schema_waits_for_members_of_the_first_release),
	};
	const struct CMUnitTest sqlite[] = { FIXTURE_TEST(sqlite_writes_only_in_a_transaction) };
	int failed = ON_SQLITE(both);
	failed += ON_SQLITE(sqlite);
	failed += ON_POSTGRES(both);
	return failed != 0;
}

/* Tests the queries about sandboxes, their operations and their tokens. */
#include "records.h"
#include "store/tables/accounts/token_holders.h"
#include "store/tables/cluster/placement.h"
#include "suites.h"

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

static int removing_a_sandbox_removes_what_only_it_had(void)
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

static int idempotency_records(void)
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

int test_sandboxes(void)
{
	const struct CMUnitTest both[] = {
		FIXTURE_TEST(sandboxes),
		FIXTURE_TEST(removing_a_sandbox_removes_what_only_it_had),
		FIXTURE_TEST(operations),
		FIXTURE_TEST(idempotency_records),
		FIXTURE_TEST(token_holders),
	};
	int failed = ON_SQLITE(both);
	failed += ON_POSTGRES(both);
	return failed;
}

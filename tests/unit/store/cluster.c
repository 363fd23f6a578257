/* Tests the queries about a cluster's members, and what each node holds. */
#include "records.h"
#include "store/tables/cluster/members.h"
#include "store/tables/cluster/placement.h"
#include "store/tables/sandboxes/expiry.h"
#include "store/tables/templates/build_uploads.h"
#include "suites.h"

static int sandboxes_are_listed_by_node(void)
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
	succeeds(image_put(db, &(struct image_record){ "image", "", 1, 1 }, &err));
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
	succeeds(member_store_duty(
		db, &(struct member){ "a", .is_draining = true, .is_cordoned = true }, &err));
	names(members_expire(db, HOURS(1), &texts, &err), "");
	require(member_renew(db, &node, &err) == 0 && node.is_draining && node.is_cordoned);
	SANDBOX("sbx_2", .node_id = "a", .updated_at = 7);
	counts(sandbox_is_held(db, "sbx_2", "a", 7, &number, &err), 1);
	counts(sandbox_is_held(db, "sbx_2", "a", 6, &number, &err), 0);

	names(members_expire(db, -HOURS(1), &texts, &err), "first");
	lists(member_list(db, ROLE_API, &rows, &err), "");
	misses(member_renew(db, &node, &err));
	counts(sandbox_is_held(db, "sbx_2", "a", 7, &number, &err), 0);
	succeeds(member_enter(db, &node, &err));
	require(member_renew(db, &node, &err) == 0 && node.is_draining && node.is_cordoned);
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
	const struct build_upload upload = { "up_1",  ORG, "",      "key_1",
					     { "o" }, "n", { "t" }, .expires_at = NEVER };
	succeeds(build_upload_put(db, &upload, &err));
	succeeds(node_adopt_all(db, "a", &err));
	names(build_upload_list_ids(db, "a", &texts, &err), "up_1");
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

int test_cluster(void)
{
	const struct CMUnitTest both[] = {
		FIXTURE_TEST(sandboxes_are_listed_by_node),
	};
	const struct CMUnitTest postgres[] = {
		FIXTURE_TEST(leases_of_members),
		FIXTURE_TEST(orphans),
	};
	int failed = ON_SQLITE(both);
	failed += ON_POSTGRES(both);
	failed += ON_POSTGRES(postgres);
	return failed;
}

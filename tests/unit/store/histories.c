/* Tests the queries about steps, their output and their checkpoints, and the bounds on them. */
#include "store/tables/history/histories.h"
#include "records.h"
#include "store/tables/history/checkpoints.h"
#include "store/tables/history/history_bounds.h"
#include "store/tables/history/step_output.h"
#include "suites.h"

#define STEPS_OF(id) "SELECT CAST(step AS TEXT) FROM steps WHERE sandbox_id = '" id "'"
#define WITH_OUTPUT "SELECT DISTINCT sandbox_id || ':' || CAST(step AS TEXT) FROM step_output"
#define UNBOUNDED 1000000000

static int put_history(const char *id, int64_t deleted_at)
{
	struct sandbox sandbox = { .org_id = ORG };
	text_copy(sandbox.id, id);
	if (history_create(db, &sandbox, &err) < 0)
		return -1;
	return history_mark_deleted(db, id, deleted_at, &err);
}

/* Gives each the next number. A step has ended unless it is running. */
static int put_steps(int count, struct step step)
{
	step.details = step.details ?: empty;
	step.ended_at = step.outcome != STEP_RUNNING;
	for (int i = 0; i < count; i++) {
		if (history_next_step(db, step.sandbox_id, &step.number, &err) < 0)
			return -1;
		if (step_put(db, &step, &err) < 0)
			return -1;
	}
	return 0;
}

static int put_output(struct step step, int64_t start, size_t size, char letter)
{
	scoped(buffer) pieces = { 0 };
	memset(buffer_room(&pieces, size), letter, size);
	buffer_grew(&pieces, size);
	const struct output_part part = { start, start + (int64_t)size, pieces };
	return step_output_add(db, &step, &part, &err);
}

#define HISTORY(id, deleted_at) succeeds(put_history(id, deleted_at))
#define STEPS(count, id, ...) succeeds(put_steps(count, (struct step){ id, 0, __VA_ARGS__ }))
#define STEP(...) STEPS(1, __VA_ARGS__)
#define OUTPUT(id, its_step, ...) succeeds(put_output((struct step){ id, its_step }, __VA_ARGS__))

static bool numbers_are(const char *expected)
{
	for (size_t i = 0; i < rows.count; i++)
		strings_add(&texts, "%" PRId64, ((const struct step *)rows.items)[i].number);
	records_clear(&rows);
	return texts_are(expected);
}

#define lists_steps(limit, expected, ...)                                                  \
	require(step_list(db, "sbx_1", &(struct step_filter){ __VA_ARGS__ }, limit, &rows, \
			  &err) == 0 &&                                                    \
		numbers_are(expected))

static int put_text(void *unused, struct bytes part, struct error *error)
{
	strings_add(&texts, "%.*s", (int)part.len, part.at);
	return 0;
}

static int read_output(int64_t step)
{
	return step_output_read(db, &(struct step){ "sbx_1", step },
				&(struct byte_sink){ put_text }, &err);
}

/* Every bound on output rests on this. */
#define sizes_add_up()                                                                             \
	leaves("SELECT id FROM histories WHERE output_size <> "                                    \
	       "(SELECT coalesce(sum(size), 0) FROM step_output WHERE sandbox_id = histories.id)", \
	       "")

/* These two take transactions of their own. */
static int trim(struct history_bounds bounds, int64_t now)
{
	if (transaction_commit(&transaction, &err) < 0)
		return -1;
	if (histories_trim(db, &bounds, now, &err) < 0)
		return -1;
	return transaction_begin(&transaction, db, DURABLE, "test", &err);
}

static int erase(const char *id)
{
	if (transaction_commit(&transaction, &err) < 0 || history_erase(db, id, &err) < 0)
		return -1;
	return transaction_begin(&transaction, db, DURABLE, "test", &err);
}

#define TRIM(now, ...) succeeds(trim((struct history_bounds){ __VA_ARGS__ }, now))

static int steps_are_listed(void)
{
	scoped(step) found = { 0 };
	json_auto_t *details = json_pack("{ss}", "command", AWKWARD);
	HISTORY("sbx_1", 0);
	HISTORY("sbx_2", 0);
	STEP("sbx_2", STEP_COMMAND, STEP_EXITED);
	STEP("sbx_1", STEP_COMMAND, STEP_EXITED, .details = details);
	STEP("sbx_1", STEP_STATE, STEP_FAILED, .failure = "cut \xc3");
	STEP("sbx_1", STEP_COMMAND, STEP_RUNNING);
	finds(step_find(db, "sbx_1", 1, &found, &err), json_get_text(found.details, "command"),
	      AWKWARD);
	leaves("SELECT kind FROM steps WHERE details LIKE '%DROP TABLE%'", "");
	finds(step_find(db, "sbx_1", 2, &found, &err), found.failure, "cut ?");
	misses(step_find(db, "sbx_2", 2, &found, &err));
	lists_steps(9, "1 2 3", .below = INT64_MAX);
	lists_steps(9, "1 3", "command", .below = INT64_MAX);
	lists_steps(9, "2", .above = 1, .below = 3);
	lists_steps(2, "3 2", .below = INT64_MAX, .newest_first = true);
	return 0;
}

static int open_steps_end(void)
{
	scoped(step) found = { 0 };
	HISTORY("sbx_1", 0);
	HISTORY("sbx_gone", 0);
	STEP("sbx_gone", STEP_FILE);
	STEP("sbx_1", STEP_COMMAND, .process_id = "a");
	STEP("sbx_1", STEP_TERMINAL, .process_id = "b");
	STEP("sbx_1", STEP_FILE);
	names(step_list_sandboxes_with_open(db, "", &texts, &err), "sbx_1");
	names(step_list_sandboxes_with_open(db, "other", &texts, &err), "");

	struct step step = { "sbx_1", 1, .last_chunk = 4, .output_bytes = MIB(8192) };
	succeeds(step_store_progress(db, &step, &err));
	succeeds(step_find_open(db, "sbx_1", "a", &found, &err));
	require(found.last_chunk == 4 && found.output_bytes == (int64_t)MIB(8192));
	step = (struct step){
		"sbx_1",         1, .outcome = STEP_SIGNALED, .failure = "cut \xc3", .ended_at = 9,
		.exit_code = 137
	};
	succeeds(step_store_end(db, &step, &err));
	misses(step_find_open(db, "sbx_1", "a", &found, &err));

	succeeds(step_interrupt_others(db, "sbx_1", &err));
	require(step_list_open(db, "sbx_1", &rows, &err) == 0 && numbers_are("2"));
	STEP("sbx_1", STEP_FILE);
	succeeds(step_interrupt_processes(db, "sbx_1", &err));
	require(step_list_open(db, "sbx_1", &rows, &err) == 0 && numbers_are("4"));
	leaves("SELECT outcome FROM steps", "interrupted interrupted running running signaled");
	finds(step_find(db, "sbx_1", 1, &found, &err), found.failure, "cut ?");
	require(found.exit_code == 137 && found.ended_at == 9);
	return 0;
}

static int the_last_change_is_found(void)
{
	scoped(step) found = { 0 };
	HISTORY("sbx_1", 0);
	STEP("sbx_1", STEP_STATE, STEP_SUCCEEDED);
	STEP("sbx_1", STEP_FILE, STEP_SUCCEEDED);
	STEPS(2, "sbx_1", STEP_POLICY, STEP_SUCCEEDED);
	misses(step_find_last_change(db, "sbx_1", 1, &found, &err));
	succeeds(step_store_checkpoint(db, &(struct step){ "sbx_1", 4 }, &err));
	require(step_find_last_change(db, "sbx_1", 4, &found, &err) == 0 && found.number == 2);
	succeeds(step_store_checkpoint(db, &(struct step){ "sbx_1", 3, .snapshot_id = "a" }, &err));
	require(step_find_last_change(db, "sbx_1", 4, &found, &err) == 0 && found.number == 3);
	return 0;
}

static int output_is_read_in_order(void)
{
	HISTORY("sbx_1", 0);
	names(read_output(1), "");
	counts(step_output_find_oldest(db, "sbx_1", &number, &err), 0);
	OUTPUT("sbx_1", 2, 0, 20, 'z');
	for (int i = 0; i < 16; i++) /* two whole batches */
		OUTPUT("sbx_1", 1, 2 * i, 2, (char)('a' + i));
	names(read_output(1), "aa bb cc dd ee ff gg hh ii jj kk ll mm nn oo pp");
	leaves("SELECT sandbox_id FROM step_output WHERE pieces LIKE '%zzzzzzzz%'", "");

	succeeds(step_output_drop_range(db, &(struct step){ "sbx_1", 1 }, 2, 29, &err));
	OUTPUT("sbx_1", 1, 32, 1, 'q');
	names(read_output(1), "aa oo pp q");
	sizes_add_up();
	succeeds(step_output_drop(db, "sbx_1", 1, &err));
	counts(step_output_find_oldest(db, "sbx_1", &number, &err), 2);
	sizes_add_up();
	return 0;
}

/* Sealing makes a part a third larger, so the budget holds five of these. */
static int a_flood_of_output_costs_only_old_output(void)
{
	HISTORY("sbx_1", 0);
	HISTORY("sbx_2", 0);
	STEP("sbx_2", STEP_COMMAND, STEP_EXITED);
	OUTPUT("sbx_2", 1, 0, 1, 'a');
	for (int step = 1; step <= 7; step++) {
		STEP("sbx_1", STEP_COMMAND, STEP_EXITED);
		OUTPUT("sbx_1", step, 0, OUTPUT_PER_SANDBOX / 8, 'a');
		succeeds(db_number(db, "SELECT max(output_size) FROM histories", NULL, &number,
				   &err));
		require(number <= (int64_t)OUTPUT_PER_SANDBOX);
	}
	leaves(WITH_OUTPUT, "sbx_1:3 sbx_1:4 sbx_1:5 sbx_1:6 sbx_1:7 sbx_2:1");
	leaves(STEPS_OF("sbx_1"), "1 2 3 4 5 6 7");
	sizes_add_up();
	return 0;
}

static int output_gives_way_where_there_is_most(void)
{
	for (const char *const *id = STRINGS("sbx_1", "sbx_2", "sbx_3"); *id; id++) {
		struct step step = { .outcome = STEP_EXITED };
		text_copy(step.sandbox_id, *id);
		HISTORY(*id, 0);
		succeeds(put_steps(2, step));
	}
	OUTPUT("sbx_1", 1, 0, 10, 'a');
	OUTPUT("sbx_2", 1, 0, 5000, 'a');
	OUTPUT("sbx_2", 2, 0, 5000, 'a');
	OUTPUT("sbx_3", 1, 0, 7000, 'a');
	int64_t size;
	succeeds(db_number(db, "SELECT CAST(sum(size) AS BIGINT) FROM step_output", NULL, &size,
			   &err));
	TRIM(0, UNBOUNDED, UNBOUNDED, UNBOUNDED, size);
	leaves(WITH_OUTPUT, "sbx_1:1 sbx_2:1 sbx_2:2 sbx_3:1");
	TRIM(0, UNBOUNDED, UNBOUNDED, UNBOUNDED, size - 1);
	leaves(WITH_OUTPUT, "sbx_1:1 sbx_3:1");
	TRIM(0, UNBOUNDED, UNBOUNDED, UNBOUNDED, 0);
	leaves(WITH_OUTPUT, "");
	counts(db_number(db, "SELECT count(*) FROM steps", NULL, &number, &err), 6);
	sizes_add_up();
	return 0;
}

/* The flood is longer than one search for steps to remove. */
static int a_flood_of_one_kind_costs_no_other(void)
{
	HISTORY("sbx_1", 0);
	HISTORY("sbx_2", 0);
	STEPS(3, "sbx_2", STEP_FILE, STEP_SUCCEEDED);
	STEPS(3, "sbx_1", STEP_COMMAND, STEP_EXITED);
	STEP("sbx_1", STEP_FILE, STEP_RUNNING);
	STEPS(300, "sbx_1", STEP_FILE, STEP_SUCCEEDED);
	OUTPUT("sbx_1", 1, 0, 1, 'a');
	OUTPUT("sbx_1", 3, 0, 1, 'a');
	TRIM(0, UNBOUNDED, 3, UNBOUNDED, UNBOUNDED);
	leaves(STEPS_OF("sbx_1"), "1 2 3 302 303 304 4");
	leaves(STEPS_OF("sbx_2"), "1 2 3");

	STEPS(2, "sbx_1", STEP_COMMAND, STEP_EXITED);
	STEP("sbx_1", STEP_STATE, STEP_SUCCEEDED);
	TRIM(0, UNBOUNDED, 3, UNBOUNDED, UNBOUNDED);
	leaves(STEPS_OF("sbx_1"), "3 302 303 304 305 306 307 4");
	leaves(WITH_OUTPUT, "sbx_1:3");
	sizes_add_up();
	return 0;
}

static int deleted_histories_expire(void)
{
	TRIM(0, 0, 1, 0, 0);
	HISTORY("sbx_1", 0);
	HISTORY("sbx_2", 100);
	HISTORY("sbx_3", 101);
	STEP("sbx_2", STEP_COMMAND, STEP_RUNNING);
	OUTPUT("sbx_2", 1, 0, 1, 'a');
	TRIM(149, 50, UNBOUNDED, UNBOUNDED, UNBOUNDED);
	leaves("SELECT id FROM histories", "sbx_1 sbx_2 sbx_3");
	TRIM(150, 50, UNBOUNDED, UNBOUNDED, UNBOUNDED);
	leaves("SELECT id FROM histories", "sbx_1 sbx_3");
	leaves(STEPS_OF("sbx_2"), "");
	leaves(WITH_OUTPUT, "");
	return 0;
}

static int the_oldest_deleted_histories_give_way(void)
{
	HISTORY("sbx_1", 0);
	HISTORY("sbx_2", 30);
	HISTORY("sbx_3", 10);
	HISTORY("sbx_4", 20);
	STEPS(9, "sbx_1", STEP_COMMAND, STEP_EXITED);
	STEPS(2, "sbx_2", STEP_COMMAND, STEP_EXITED);
	STEPS(2, "sbx_3", STEP_COMMAND, STEP_EXITED);
	STEPS(2, "sbx_4", STEP_COMMAND, STEP_EXITED);
	TRIM(0, UNBOUNDED, UNBOUNDED, 6, UNBOUNDED);
	leaves("SELECT id FROM histories", "sbx_1 sbx_2 sbx_3 sbx_4");
	TRIM(0, UNBOUNDED, UNBOUNDED, 5, UNBOUNDED);
	leaves("SELECT id FROM histories", "sbx_1 sbx_2 sbx_4");
	TRIM(0, UNBOUNDED, UNBOUNDED, 1, UNBOUNDED);
	leaves("SELECT DISTINCT sandbox_id FROM steps", "sbx_1");
	return 0;
}

static int erasing_leaves_only_open_steps(void)
{
	HISTORY("sbx_1", 0);
	STEP("sbx_1", STEP_COMMAND, STEP_EXITED);
	STEP("sbx_1", STEP_TERMINAL, STEP_RUNNING);
	OUTPUT("sbx_1", 1, 0, 1, 'a');
	OUTPUT("sbx_1", 2, 0, 1, 'a');
	succeeds(erase("sbx_none"));
	succeeds(erase("sbx_1"));
	STEP("sbx_1", STEP_PURGE, STEP_SUCCEEDED);
	leaves(STEPS_OF("sbx_1"), "2 3");
	leaves(WITH_OUTPUT, "");
	sizes_add_up();
	return 0;
}

#define CHECKPOINT(id, ...) SNAPSHOT(id, "sbx_1", .tier = TIER_RECORDING, __VA_ARGS__)

static int checkpoints_are_listed(void)
{
	require(checkpoint_list(db, "sbx_1", &rows, &err) == 0 && !checkpoint_among(&rows, "a"));
	CHECKPOINT("a", SNAPSHOT_READY, .is_local = 1);
	CHECKPOINT("B", SNAPSHOT_READY, .is_local = 1, .created_at = 7);
	CHECKPOINT("c", SNAPSHOT_FAILED);
	CHECKPOINT("d", SNAPSHOT_READY, .is_deleted = 1);
	CHECKPOINT("e", SNAPSHOT_CREATING);
	CHECKPOINT("f", SNAPSHOT_CREATING);
	SNAPSHOT("g", "sbx_1", .tier = TIER_MANUAL, SNAPSHOT_CREATING, .is_local = 1);
	SNAPSHOT("h", "sbx_2", .tier = TIER_RECORDING, SNAPSHOT_READY, .is_local = 1);
	succeeds(checkpoint_list(db, "sbx_1", &rows, &err));
	const struct checkpoint *found = checkpoint_among(&rows, "B");
	require(found && found->created_at == 7 && found->is_local);
	require(checkpoint_among(&rows, "f") && !checkpoint_among(&rows, "c"));
	require(keys_are("B a e f"));

	OPERATION("op_1", "sbx_1", .place = 1, .verb = VERB_SNAPSHOT, .snapshot_id = "e");
	OPERATION("op_2", "sbx_1", .place = 2, .verb = VERB_SNAPSHOT, .snapshot_id = "f",
		  .completed_at = 1);
	OPERATION("op_3", "sbx_1", .place = 3, .verb = VERB_SNAPSHOT, .snapshot_id = "g");
	OPERATION("op_4", "sbx_1", .place = 4, .verb = VERB_ROLLBACK, .snapshot_id = "f");
	names(checkpoint_list_pending(db, "sbx_1", &texts, &err), "e");

	succeeds(checkpoint_mark_stored(db, "B", &err));
	succeeds(checkpoint_delete_local(db, "sbx_1", &err));
	leaves("SELECT id FROM snapshots WHERE doomed = 1", "a d");
	return 0;
}

static int neighbours_have_usable_checkpoints(void)
{
	HISTORY("sbx_1", 0);
	CHECKPOINT("a", SNAPSHOT_READY);
	CHECKPOINT("b", SNAPSHOT_READY, .is_deleted = 1);
	CHECKPOINT("c", SNAPSHOT_FAILED);
	CHECKPOINT("d", SNAPSHOT_READY);
	STEP("sbx_1", STEP_COMMAND, .snapshot_id = "a");
	STEP("sbx_1", STEP_COMMAND, .snapshot_id = "b");
	STEP("sbx_1", STEP_FILE);
	STEP("sbx_1", STEP_COMMAND, .snapshot_id = "c");
	STEPS(2, "sbx_1", STEP_COMMAND, .snapshot_id = "d");
	static const int64_t cases[][3] = { { 1, 0, 5 }, { 3, 1, 5 }, { 6, 5, 0 } };
	FOREACH(row, cases) {
		int64_t before, after;
		succeeds(checkpoint_find_neighbours(db, "sbx_1", (*row)[0], &before, &after, &err));
		require(before == (*row)[1] && after == (*row)[2]);
	}
	counts(checkpoint_find_step(db, "sbx_1", "d", &number, &err), 5);
	counts(checkpoint_find_step(db, "sbx_2", "d", &number, &err), 0);
	return 0;
}

static int a_checkpoint_keeps_its_last_step(void)
{
	HISTORY("sbx_1", 0);
	CHECKPOINT("a", SNAPSHOT_READY);
	CHECKPOINT("b", SNAPSHOT_READY, .is_deleted = 1);
	STEPS(2, "sbx_1", STEP_COMMAND, STEP_EXITED, .snapshot_id = "a");
	STEP("sbx_1", STEP_COMMAND, STEP_EXITED, .snapshot_id = "b");
	STEPS(2, "sbx_1", STEP_COMMAND, STEP_EXITED);
	TRIM(0, UNBOUNDED, 1, UNBOUNDED, UNBOUNDED);
	leaves(STEPS_OF("sbx_1"), "2 5");
	return 0;
}

int test_histories(void)
{
	const struct CMUnitTest both[] = {
		FIXTURE_TEST(steps_are_listed),
		FIXTURE_TEST(open_steps_end),
		FIXTURE_TEST(the_last_change_is_found),
		FIXTURE_TEST(output_is_read_in_order),
		FIXTURE_TEST(a_flood_of_output_costs_only_old_output),
		FIXTURE_TEST(output_gives_way_where_there_is_most),
		FIXTURE_TEST(a_flood_of_one_kind_costs_no_other),
		FIXTURE_TEST(deleted_histories_expire),
		FIXTURE_TEST(the_oldest_deleted_histories_give_way),
		FIXTURE_TEST(erasing_leaves_only_open_steps),
		FIXTURE_TEST(checkpoints_are_listed),
		FIXTURE_TEST(neighbours_have_usable_checkpoints),
		FIXTURE_TEST(a_checkpoint_keeps_its_last_step),
	};
	int failed = ON_SQLITE(both);
	failed += ON_POSTGRES(both);
	return failed;
}

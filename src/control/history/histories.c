#include "control/history/histories.h"

#include "base/clock.h"
#include "control/history/history.h"
#include "store/tables/history/checkpoints.h"
#include "store/tables/history/history_bounds.h"
#include "store/tables/history/step_output.h"

/* An expired history is hidden at once, though its rows go only with the next purge. */
static int find(const struct histories *histories, const struct caller *caller, const char *id,
		struct history *history, struct error *err)
{
	if (history_find(histories->db, id, history, err) < 0)
		return -1;
	bool has_expired =
		history->deleted_at && wall_ms() - history->deleted_at >= histories->kept_ms;
	if (has_expired || !caller_reaches(caller, history->org_id, &history->scope))
		return error_set(err, ERR_NOT_FOUND, "no such sandbox");
	return 0;
}

int histories_list(const struct histories *histories, const struct caller *caller,
		   const char *sandbox, const struct page *page, struct records *found,
		   struct error *err)
{
	const struct history_filter filter = { caller->org_id, &caller->scope, sandbox,
					       .deleted_after = wall_ms() - histories->kept_ms };
	return history_list(histories->db, &filter, page, found, err);
}

void step_page_clear(struct step_page *page)
{
	records_clear(&page->steps);
	records_clear(&page->egress);
	records_clear(&page->checkpoints);
}

int histories_list_steps(const struct histories *histories, const struct caller *caller,
			 const char *sandbox_id, const struct step_filter *filter, size_t limit,
			 struct step_page *found, struct error *err)
{
	struct db *db = histories->db;
	scoped(history) history = { 0 };
	if (find(histories, caller, sandbox_id, &history, err) < 0)
		return -1;
	if (step_list(db, sandbox_id, filter, limit, &found->steps, err) < 0)
		return -1;
	if (!found->steps.count)
		return 0;
	if (checkpoint_list(db, sandbox_id, &found->checkpoints, err) < 0)
		return -1;
	const struct step *steps = found->steps.items;
	int64_t one_end = steps[0].number;
	int64_t other_end = steps[found->steps.count - 1].number;
	return audit_list_of_steps(db, sandbox_id, lesser(one_end, other_end),
				   greater(one_end, other_end), EGRESS_PER_STEP + 1, &found->egress,
				   err);
}

int histories_get_step(const struct histories *histories, const struct caller *caller,
		       const char *sandbox_id, int64_t number, struct step *step, struct error *err)
{
	scoped(history) history = { 0 };
	if (find(histories, caller, sandbox_id, &history, err) < 0)
		return -1;
	return step_find(histories->db, sandbox_id, number, step, err);
}

int histories_read_output(const struct histories *histories, const struct step *step,
			  const struct byte_sink *sink, struct error *err)
{
	return step_output_read(histories->db, step, sink, err);
}

/* A recording holds what its history does, and more, so purging only the history would mislead. */
static int check_not_recorded(struct db *db, const char *sandbox_id, struct error *err)
{
	scoped(sandbox) sandbox = { 0 };
	if (sandbox_find(db, sandbox_id, &sandbox, err) < 0)
		return err->kind == ERR_NOT_FOUND ? 0 : -1;
	if (sandbox.record_mib)
		return error_set(err, ERR_CONFLICT,
				 "the sandbox is recorded; delete it first, which deletes its "
				 "recording");
	return 0;
}

static int note_purge(struct db *db, const struct caller *caller, const char *sandbox_id,
		      struct error *err)
{
	scoped(transaction) transaction = { 0 };
	scoped(step) step = step_new(sandbox_id, STEP_PURGE, STEP_SUCCEEDED, caller->key_id, NULL);
	if (transaction_begin(&transaction, db, DURABLE, sandbox_id, err) < 0)
		return -1;
	if (history_add(db, &step, err) < 0)
		return -1;
	return transaction_commit(&transaction, err);
}

int histories_purge(const struct histories *histories, const struct caller *caller,
		    const char *sandbox_id, struct error *err)
{
	struct db *db = histories->db;
	scoped(history) history = { 0 };
	if (find(histories, caller, sandbox_id, &history, err) < 0)
		return -1;
	if (check_not_recorded(db, sandbox_id, err) < 0)
		return -1;
	if (history_erase(db, sandbox_id, err) < 0)
		return -1;
	if (note_purge(db, caller, sandbox_id, err) < 0)
		return -1;
	return db_erase_old_pages(db, err);
}

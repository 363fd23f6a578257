#include "control/replay/replays.h"

#include <inttypes.h>

#include "control/replay/run.h"
#include "control/sandboxes/forks.h"
#include "control/sandboxes/recording/checkpoints.h"
#include "store/tables/history/checkpoints.h"

/* Where a replay begins. */
struct origin {
	int64_t step;
	uint64_t traffic_size;
};

/* Moves the reader past the mark of the checkpoint `wanted`, or with NULL of the first that is
 * kept. */
static int find_mark(struct db *db, const struct sandbox *source, const char *wanted,
		     struct input_reader *inputs, struct origin *origin, struct error *err)
{
	scoped(records) usable = { 0 };
	if (checkpoint_list(db, source->id, &usable, err) < 0)
		return -1;
	for (;;) {
		struct input mark;
		enum lookup found = input_reader_next(inputs, INPUT_MARK, &mark, err);
		if (found != LOOKUP_FOUND)
			return found == LOOKUP_FAILED ? -1 : 0;
		const char *id = field_get_text(mark.fields, IF_SNAPSHOT) ?: "";
		if (wanted ? !text_equal(id, wanted) : !checkpoint_among(&usable, id))
			continue;
		origin->traffic_size = mark.traffic_size;
		return checkpoint_find_step(db, source->id, id, &origin->step, err);
	}
}

static int find_origin(struct sandboxes *sandboxes, const struct sandbox *source, int64_t step,
		       struct input_reader *inputs, struct origin *origin, struct error *err)
{
	struct id wanted;
	if (step && checkpoint_of_step(sandboxes->db, source, step, &wanted, err) < 0)
		return -1;
	if (find_mark(sandboxes->db, source, step ? wanted.text : NULL, inputs, origin, err) < 0)
		return -1;
	if (!origin->step && !step)
		return error_set(err, ERR_PRECONDITION,
				 "the recording has no checkpoint to start from");
	if (!origin->step)
		return error_set(err, ERR_PRECONDITION,
				 "step %" PRId64
				 " has not led to the present: a rewind or a rollback has "
				 "undone it",
				 step);
	origin->step = step ?: origin->step;
	return 0;
}

static int open_inputs(struct sandboxes *sandboxes, const char *snapshot_id,
		       struct input_reader *inputs, struct error *err)
{
	const struct node_source source = { .snapshot = snapshot_id };
	if (sandboxes->handoff->ops->fetch_source(sandboxes->handoff, &source, err) < 0)
		return -1;
	inputs->records.fd = sandboxes->node->ops->open_inputs(sandboxes->node, snapshot_id, err);
	return inputs->records.fd < 0 ? -1 : 0;
}

static int find_report(struct db *db, const char *sandbox_id, struct step *report,
		       struct error *err)
{
	const struct step_filter filter = { step_kind_names[STEP_REPLAY], .below = INT64_MAX };
	scoped(records) found = { 0 };
	if (step_list(db, sandbox_id, &filter, 1, &found, err) < 0)
		return -1;
	if (!found.count)
		return error_set(err, ERR_NOT_FOUND, "the sandbox is no replay");
	*report = *(struct step *)found.items;
	json_incref(report->details);
	return 0;
}

/* Leaves the report's number 0 if a repeated request finds that it has been added already. */
static int add_report(struct db *db, struct step *report, struct error *err)
{
	scoped(transaction) transaction = { 0 };
	scoped(step) earlier = { 0 };
	if (transaction_begin(&transaction, db, DURABLE, report->sandbox_id, err) < 0)
		return -1;
	if (find_report(db, report->sandbox_id, &earlier, err) == 0)
		return 0;
	if (err->kind != ERR_NOT_FOUND || history_add(db, report, err) < 0)
		return -1;
	return transaction_commit(&transaction, err);
}

int replays_start(const struct replays *replays, const struct caller *caller,
		  const struct idempotency *idempotency, const char *sandbox_id,
		  const struct replay_request *request, struct operation *operation,
		  json_t **children, struct error *err)
{
	struct sandboxes *sandboxes = replays->sessions->sandboxes;
	scoped(sandbox) source = { 0 };
	if (sandboxes_get(sandboxes, caller, sandbox_id, &source, err) < 0)
		return -1;
	if (handoff_require(sandboxes->handoff, &source, err) < 0)
		return -1;
	struct id present;
	if (checkpoints_get_ready(sandboxes->checkpoints, caller, &source, 0, &present, err) < 0)
		return -1;
	scoped(input_reader) inputs = input_reader_of(sandboxes->db);
	struct origin origin = { 0 };
	if (open_inputs(sandboxes, present.text, &inputs, err) < 0)
		return -1;
	if (find_origin(sandboxes, &source, request->from_step, &inputs, &origin, err) < 0)
		return -1;

	json_auto_t *terms =
		json_pack("{ss ss sI sb}", "source", source.id, "snapshot", present.text, "from",
			  (json_int_t)origin.traffic_size, "is_live", request->is_live);
	const struct fork_request fork = { .count = 1, .at_step = origin.step, .replay = terms };
	if (sandboxes_fork(sandboxes, caller, idempotency, sandbox_id, &fork, operation, children,
			   err) < 0)
		return -1;
	const char *id = json_string_value(json_array_get(*children, 0));
	scoped(step) report = report_new(id, caller, &source, origin.step, request->is_live);
	if (add_report(sandboxes->db, &report, err) < 0)
		return -1;
	if (!report.number)
		return 0;
	return replay_run_start(replays->sessions, replays->broadcasts, caller, operation, &report,
				&inputs, err);
}

int replays_get_report(const struct replays *replays, const struct caller *caller,
		       const char *sandbox_id, struct step *report, struct error *err)
{
	struct sandboxes *sandboxes = replays->sessions->sandboxes;
	scoped(sandbox) sandbox = { 0 };
	if (sandboxes_get(sandboxes, caller, sandbox_id, &sandbox, err) < 0)
		return -1;
	return find_report(sandboxes->db, sandbox_id, report, err);
}

#include "control/sandboxes/recording/thinning.h"

#include "base/alloc.h"
#include "base/fiber.h"
#include "base/log.h"
#include "node/space.h"
#include "store/tables/history/checkpoints.h"

#define NEWEST_KEPT 2
#define SURVEY_TIMEOUT MINUTES(2)
/* A survey reads the extents of every checkpoint, so it gets only this share of the time. */
#define REST_PER_SURVEY 10
#define REST_MIN SECONDS(1)
#define THINNED_ONE_IN 8

struct thinner {
	struct db *db;
	struct node *node;
	struct collector *collector;
	json_t *is_due; /* by the id of each sandbox that has a fiber */
};

struct thinner *thinner_new(struct db *db, struct node *node, struct collector *collector)
{
	struct thinner *thinner = xzalloc(sizeof(*thinner));
	*thinner = (struct thinner){ db, node, collector, json_object() };
	return thinner;
}

/* The gap that a checkpoint would leave counts for less, the older it is. */
size_t thinning_choose(const int64_t *times, size_t count)
{
	size_t chosen = 0;
	double least = 0;
	for (size_t i = 1; i + NEWEST_KEPT < count; i++) {
		double gap = (double)(times[i + 1] - times[i - 1]);
		double loss = gap / (double)(times[count - 1] - times[i] + 1);
		if (!chosen || loss < least) {
			chosen = i;
			least = loss;
		}
	}
	return chosen;
}

/* Measures what deleting all of them would free. */
static int measure(struct node *node, const struct sandbox *sandbox, const struct records *listed,
		   uint64_t *bytes, struct error *err)
{
	const struct checkpoint *checkpoints = listed->items;
	scoped(space_survey) survey = { .deadline = deadline_in(SURVEY_TIMEOUT) };
	space_add_holder(&survey, SPACE_SNAPSHOTS);
	for (size_t i = 0; i < listed->count; i++)
		space_add_part(&survey, PART_SNAPSHOT, checkpoints[i].id, false);
	space_add_holder(&survey, SPACE_SANDBOXES);
	space_add_part(&survey, PART_MACHINE, sandbox->id, false);
	if (node->ops->survey_space(node, &survey, err) < 0)
		return -1;
	/* Checkpoints that are too many to measure count as just over the budget. */
	*bytes = survey.is_complete ? survey.holders[0].use.exclusive_bytes
				    : MIB(sandbox->record_mib) + 1;
	return 0;
}

static void drop_at(void *items, size_t item_size, size_t index, size_t count)
{
	char *item = (char *)items + index * item_size;
	memmove(item, item + item_size, (count - index - 1) * item_size);
}

/* `wanted` becomes 0 if none could go. */
static int delete_some(struct db *db, const char *sandbox_id, struct records *listed,
		       size_t *wanted, struct error *err)
{
	struct checkpoint *checkpoints = listed->items;
	auto_free int64_t *times = xzalloc((listed->count + 1) * sizeof(*times));
	for (size_t i = 0; i < listed->count; i++)
		times[i] = checkpoints[i].created_at;
	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, db, LAZY, sandbox_id, err) < 0)
		return -1;
	size_t deleted = 0;
	for (size_t index; deleted < *wanted && (index = thinning_choose(times, listed->count));) {
		if (snapshot_mark_deleted(db, checkpoints[index].id, err) < 0)
			return -1;
		drop_at(times, sizeof(*times), index, listed->count);
		drop_at(checkpoints, sizeof(*checkpoints), index, listed->count);
		listed->count--;
		deleted++;
	}
	*wanted = deleted;
	return transaction_commit(&transaction, err);
}

/* Checkpoints share most of their blocks, so what one frees shows only in the next survey. */
static int thin(struct thinner *thinner, const char *sandbox_id, bool *has_deleted,
		struct error *err)
{
	scoped(sandbox) sandbox = { 0 };
	scoped(records) listed = { 0 };
	if (sandbox_find(thinner->db, sandbox_id, &sandbox, err) < 0)
		return -1;
	if (checkpoint_list(thinner->db, sandbox_id, &listed, err) < 0)
		return -1;
	if (listed.count <= 1 + NEWEST_KEPT)
		return 0;
	uint64_t bytes;
	if (measure(thinner->node, &sandbox, &listed, &bytes, err) < 0)
		return -1;
	uint64_t budget = MIB(sandbox.record_mib);
	if (bytes <= budget && listed.count <= CHECKPOINTS_MAX)
		return 0;

	size_t count = listed.count / THINNED_ONE_IN + 1;
	if (bytes / 2 > budget)
		count = listed.count / 2;
	if (delete_some(thinner->db, sandbox_id, &listed, &count, err) < 0)
		return -1;
	collector_request(thinner->collector);
	*has_deleted = count;
	return 0;
}

struct assignment {
	struct thinner *thinner;
	struct id sandbox;
};

static void thin_while_due(void *arg)
{
	auto_free struct assignment *assignment = arg;
	struct thinner *thinner = assignment->thinner;
	const char *id = assignment->sandbox.text;
	bool has_deleted = false;
	while (has_deleted || json_get_bool(thinner->is_due, id)) {
		json_object_set_new(thinner->is_due, id, json_false());
		int64_t began = now_ms();
		struct error err;
		has_deleted = false;
		if (thin(thinner, id, &has_deleted, &err) < 0 && err.kind != ERR_NOT_FOUND)
			log_warning("%s: thin its checkpoints: %s", id, err.text);
		fiber_sleep(greater(REST_PER_SURVEY * (now_ms() - began), REST_MIN));
	}
	json_object_del(thinner->is_due, id);
}

void thinner_request(struct thinner *thinner, const char *sandbox_id)
{
	bool has_fiber = json_object_get(thinner->is_due, sandbox_id);
	json_object_set_new(thinner->is_due, sandbox_id, json_true());
	if (has_fiber)
		return;
	struct assignment *assignment = xzalloc(sizeof(*assignment));
	assignment->thinner = thinner;
	text_copy(assignment->sandbox.text, sandbox_id);
	if (fiber_spawn(thin_while_due, assignment, &(struct error){ 0 }) == 0)
		return;
	json_object_del(thinner->is_due, sandbox_id); /* the next checkpoint tries again */
	free(assignment);
}

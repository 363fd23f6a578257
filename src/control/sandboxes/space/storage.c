#include "control/sandboxes/space/storage.h"

#include "base/alloc.h"
#include "store/tables/sandboxes/snapshots.h"

#define REPORT_SCAN_TIME SECONDS(30)
#define SNAPSHOTS_SCAN_TIME SECONDS(10)

struct storage_report {
	struct storage *storage;
	struct storage_report *next; /* in the queue */
	unsigned references;
	struct caller caller;

	struct storage_items found;
	bool is_done, has_failed;
	struct error error;
	struct waitq done;
};

static bool sees_the_same(const struct storage_report *report, const struct caller *caller,
			  bool covers_host)
{
	if (covers_host || report->found.survey.covers_host)
		return covers_host == report->found.survey.covers_host;
	const struct caller *first = &report->caller;
	return first->admin == caller->admin && text_equal(first->org_id, caller->org_id) &&
	       text_equal(first->scope.project, caller->scope.project) &&
	       text_equal(first->scope.user, caller->scope.user);
}

static void leave_queue(struct storage_report *report)
{
	struct storage_report **link = &report->storage->queued;
	while (*link != report)
		link = &(*link)->next;
	*link = report->next;
}

static int scan(struct storage_report *report, struct error *err)
{
	struct storage *storage = report->storage;
	if (storage_items_list(storage->db, &report->caller, &report->found, err) < 0)
		return -1;
	report->found.survey.deadline = deadline_in(REPORT_SCAN_TIME);
	return storage->node->ops->survey_space(storage->node, &report->found.survey, err);
}

static void scan_in_turn(void *arg)
{
	owned(storage_report) report = arg;
	HOLD_SEMAPHORE(&report->storage->reporting);
	leave_queue(report);
	bool is_wanted = report->references > 1;
	if (is_wanted)
		report->has_failed = scan(report, &report->error) < 0;
	report->is_done = true;
	waitq_wake(&report->done);
}

/* A scan that has begun is not joined, since it may have passed what the caller has just done. */
static struct storage_report *join_or_queue(struct storage *storage, const struct caller *caller,
					    bool covers_host, struct error *err)
{
	for (struct storage_report *queued = storage->queued; queued; queued = queued->next) {
		if (!sees_the_same(queued, caller, covers_host))
			continue;
		queued->references++;
		return queued;
	}
	struct storage_report *report = xzalloc(sizeof(*report));
	*report = (struct storage_report){
		.storage = storage,
		.next = storage->queued,
		.references = 2, /* the caller's and the fiber's */
		.caller = *caller,
		.found.survey.covers_host = covers_host,
	};
	storage->queued = report;
	if (fiber_spawn(scan_in_turn, report, err) < 0) {
		leave_queue(report);
		free(report);
		return NULL;
	}
	return report;
}

static int await_report(struct storage_report *report, struct error *err)
{
	int64_t deadline = deadline_in(STORAGE_WAIT_MAX);
	while (!report->is_done)
		if (!waitq_wait(&report->done, deadline))
			return error_set(err, ERR_UNAVAILABLE,
					 "the server is busy measuring its disk for other callers");
	if (!report->has_failed)
		return 0;
	*err = report->error;
	return error_wrap(err, "measure the disk");
}

struct storage_report *storage_report(struct storage *storage, const struct caller *caller,
				      bool covers_host, struct error *err)
{
	owned(storage_report) report = join_or_queue(storage, caller, covers_host, err);
	if (!report || await_report(report, err) < 0)
		return NULL;
	return take(report);
}

const struct storage_items *storage_report_items(const struct storage_report *report)
{
	return &report->found;
}

void storage_report_release(struct storage_report *report)
{
	if (!report || --report->references)
		return;
	storage_items_clear(&report->found);
	free(report);
}

int storage_measure_snapshots(struct storage *storage, const struct records *snapshots,
			      struct space_survey *survey, struct error *err)
{
	/* The time runs while the call waits for its turn, which bounds that wait too. */
	survey->deadline = deadline_in(SNAPSHOTS_SCAN_TIME);
	const struct snapshot *all = snapshots->items;
	for (size_t i = 0; i < snapshots->count; i++) {
		space_add_holder(survey, SPACE_SNAPSHOTS);
		space_add_part(survey, PART_SNAPSHOT, all[i].id, false);
	}
	HOLD_SEMAPHORE(&storage->measuring_snapshots);
	if (storage->node->ops->survey_space(storage->node, survey, err) < 0)
		return error_wrap(err, "measure the snapshots");
	return 0;
}

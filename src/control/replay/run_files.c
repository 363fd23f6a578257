#include "control/replay/run_files.h"

#include <utlist.h>

#include "base/alloc.h"
#include "control/sessions/file_link.h"

#define WRITE_TIMEOUT MINUTES(10)
/* A write that was refused has no data, for which a guest that now accepts it waits in vain. */
#define REFUSAL_TIMEOUT SECONDS(10)

/* Several may be under way at once. */
struct replayed_write {
	int64_t step;
	struct file_link link;
	bool has_failed;
	struct replayed_write *prev, *next;
};

static struct replayed_write *find_write(const struct run *run, int64_t step)
{
	struct replayed_write *write;
	DL_SEARCH_SCALAR(run->writes, write, step, step);
	return write;
}

bool run_has_write(const struct run *run, int64_t step)
{
	return find_write(run, step);
}

static void drop_write(struct run *run, struct replayed_write *write)
{
	DL_DELETE(run->writes, write);
	file_link_clear(&write->link);
	free(write);
}

void run_drop_writes(struct run *run)
{
	while (run->writes)
		drop_write(run, run->writes);
}

static bool begins_with_request(struct bytes records)
{
	struct field first;
	return field_next(&records, &first) && first.number == FR_REQUEST;
}

int run_file_data(struct run *run, const struct input *input, struct error *err)
{
	struct bytes records = field_get(input->fields, IF_DATA);
	struct replayed_write *write = find_write(run, input->step);
	if (!write && !begins_with_request(records)) {
		report_unrecorded(&run->report, input->step,
				  "a write that began before the first step");
		return 0;
	}
	if (!write) {
		write = xzalloc(sizeof(*write));
		write->step = input->step;
		DL_APPEND(run->writes, write);
		if (file_link_open(&write->link, run->sessions->connections, &run->caller,
				   run->report.sandbox_id, NULL, err) < 0)
			return -1;
	}
	if (!write->has_failed)
		write->has_failed =
			file_link_repeat(&write->link, records, &(struct error){ 0 }) < 0;
	return 0;
}

static bool succeeds(struct replayed_write *write, int64_t timeout)
{
	int64_t deadline = deadline_in(timeout);
	struct field record = { 0 };
	while (!write->has_failed && record.number != FR_END)
		write->has_failed =
			now_ms() > deadline ||
			file_link_next(&write->link, &record, deadline, &(struct error){ 0 }) < 0;
	return !write->has_failed;
}

int run_file_end(struct run *run, const struct input *input, struct error *err)
{
	struct replayed_write *write = find_write(run, input->step);
	if (!write)
		return 0;
	const char *outcome = field_get_text(input->fields, IF_OUTCOME);
	bool had_succeeded = text_equal(outcome, step_outcome_names[STEP_SUCCEEDED]);
	bool had_ended = !text_equal(outcome, step_outcome_names[STEP_INTERRUPTED]);
	if (had_ended &&
	    succeeds(write, had_succeeded ? WRITE_TIMEOUT : REFUSAL_TIMEOUT) != had_succeeded)
		report_difference(&run->report, input->step, DIFFERS_IN_FILE, GRAVE,
				  had_succeeded ? "it failed, where the recorded one succeeded"
						: "it succeeded, where the recorded one failed");
	drop_write(run, write);
	return 0;
}

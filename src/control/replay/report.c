#include "control/replay/report.h"

#include <stdarg.h>

#include "base/file.h"
#include "control/history/history.h"

const char *const difference_names[] = { "exit", "output", "requests", "file", NULL };

struct step report_new(const char *sandbox_id, const struct caller *caller,
		       const struct sandbox *source, int64_t from_step, bool is_live)
{
	// clang-format off
	json_t *details = json_pack("{ss sI sI sb ss s[] s[]}",
		"source_id", source->id,
		"from_step", (json_int_t)from_step,
		"to_step", (json_int_t)from_step,
		"live", is_live,
		"result", "same",
		"differences",
		"unrecorded");
	// clang-format on
	struct step report =
		step_new(sandbox_id, STEP_REPLAY, STEP_RUNNING, caller->key_id, details);
	for (size_t i = 0; i < json_array_size(source->volume_mounts); i++) {
		const char *path = json_get_text(json_array_get(source->volume_mounts, i), "mount");
		report_unrecorded(&report, 0, path_of("the volume at %s", path).text);
	}
	return report;
}

/* Takes the item. */
static void add_item(struct step *report, const char *list, size_t most, json_t *item)
{
	json_t *items = json_object_get(report->details, list);
	if (json_array_size(items) < most) {
		json_array_append_new(items, item);
		return;
	}
	json_decref(item);
	json_object_set_new(report->details, "is_cut", json_true());
}

void report_difference(struct step *report, int64_t step, enum difference kind,
		       enum gravity gravity, const char *format, ...)
{
	char text[FINDING_TEXT_SIZE];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	if (gravity == GRAVE || text_equal(json_get_text(report->details, "result"), "same"))
		json_object_set_new(report->details, "result",
				    json_string(gravity == GRAVE ? "diverged" : "differed"));
	/* Mild differences must not crowd out the grave ones. */
	size_t most = gravity == GRAVE ? REPORT_ITEMS_MAX : REPORT_ITEMS_MAX / 2;
	add_item(report, "differences", most,
		 json_pack("{so ss sb so}", "step", json_int_or_null(step), "kind",
			   difference_names[kind], "diverges", gravity == GRAVE, "message",
			   json_text(text)));
}

void report_unrecorded(struct step *report, int64_t step, const char *what)
{
	json_auto_t *text = json_text(what);
	const json_t *items = json_object_get(report->details, "unrecorded");
	for (size_t i = 0; i < json_array_size(items); i++)
		if (json_equal(json_object_get(json_array_get(items, i), "what"), text))
			return;
	add_item(report, "unrecorded", REPORT_ITEMS_MAX,
		 json_pack("{so sO}", "step", json_int_or_null(step), "what", text));
}

void report_findings(struct step *report, int64_t step, const struct findings *findings)
{
	for (size_t i = 0; i < findings->count; i++) {
		const struct finding *finding = &findings->items[i];
		if (finding->kind == FINDING_UNRECORDED)
			report_unrecorded(report, 0, finding->text);
		else
			report_difference(report, step, DIFFERS_IN_REQUESTS,
					  finding->kind == FINDING_REFUSED ? GRAVE : MILD, "%s",
					  finding->text);
	}
}

void report_progress(struct step *report, int64_t step)
{
	if (step > json_get_int(report->details, "to_step"))
		json_object_set_new(report->details, "to_step", json_integer(step));
}

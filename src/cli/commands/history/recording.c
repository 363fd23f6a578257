/* rewind and replay. */
#include <inttypes.h>

#include "base/fiber.h"
#include "cli/commands/commands.h"
#include "cli/requests/connect.h"
#include "cli/requests/histories.h"
#include "client/step_text.h"
#include "command/flags.h"
#include "command/print.h"

#define REPORT_EVERY_MS 200

/* Starts an operation on a sandbox, waits for it, and returns the body of the 202. */
static json_t *operate(struct client *client, const struct id *id, const char *action, json_t *body,
		       struct error *err)
{
	struct path route = path_of("/v1/sandboxes/%s:%s", id->text, action);
	json_auto_t *accepted = NULL;
	if (client_post(client, route.text, body, &accepted, err) < 0)
		return NULL;
	if (client_await(client, json_get_text(accepted, "operation_id"), err) < 0)
		return NULL;
	return json_incref(accepted);
}

int rewind_main(char **argv)
{
	bool json = false, discards = false;
	const struct usage usage = {
		.synopsis = "rewind [FLAG...] SANDBOX STEP",
		.about = "Puts a recorded sandbox back as a step left it, with its processes.",
		.tables = { FLAGS({ "discard", 0, NULL,
				    "Do not save the present, to undo this with",
				    .on = &discards }),
			    JSON_FLAG(json) },
		.min_operands = 2,
		.max_operands = 2,
	};
	flags_parse(&usage, argv);

	struct error err;
	json_auto_t *body = json_pack("{sb}", "discard", discards);
	if (set_step(body, "step", argv[1], &err) < 0)
		return fail(&err, 1);
	struct id id;
	owned(client) client = connect_to_sandbox(argv[0], &id, &err);
	if (!client)
		return fail(&err, 1);
	json_auto_t *accepted = operate(client, &id, "rewind", body, &err);
	if (!accepted)
		return fail(&err, 1);

	int64_t undo_step = json_get_int(accepted, "undo_step");
	if (json) {
		json_auto_t *view = json_pack("{ss so}", "sandbox_id", id.text, "undo_step",
					      json_int_or_null(undo_step));
		print_json(view);
		return 0;
	}
	print_line(id.text);
	if (undo_step)
		print_notice("to undo this: airlock rewind %s %" PRId64, argv[0], undo_step);
	return 0;
}

static json_t *await_report(struct client *client, const char *replay_id, struct error *err)
{
	struct path route = path_of("/v1/sandboxes/%s/replay", replay_id);
	for (;;) {
		json_auto_t *report = NULL;
		if (client_get(client, route.text, &report, err) < 0)
			return NULL;
		if (!text_equal(json_get_text(report, "outcome"), "running"))
			return json_incref(report);
		fiber_sleep(REPORT_EVERY_MS);
	}
}

/* "step 5 (pip install numpy)", or only the number if the step cannot be read. */
static void name_step(struct client *client, const char *source_id, int64_t number,
		      struct buffer *name)
{
	buffer_printf(name, "step %" PRId64, number);
	struct path route = path_of("/v1/sandboxes/%s/history/%" PRId64, source_id, number);
	json_auto_t *step = NULL;
	if (client_get(client, route.text, &step, &(struct error){ 0 }) < 0)
		return;
	scoped(buffer) what = { 0 };
	step_describe(step, &what);
	shorten_description(&what);
	buffer_printf(name, " (%s)", buffer_text(&what));
}

static void print_findings(struct client *client, const char *source_id, const json_t *findings,
			   const char *label, const char *key)
{
	for (size_t i = 0; i < json_array_size(findings); i++) {
		const json_t *finding = json_array_get(findings, i);
		const char *text = json_get_text(finding, key) ?: "";
		int64_t step = json_get_int(finding, "step");
		scoped(buffer) name = { 0 };
		if (step)
			name_step(client, source_id, step, &name);
		print_notice("%s%s%s%s", buffer_text(&name), step ? ": " : "", label, text);
	}
}

static void print_report(struct client *client, const char *source_id, const json_t *report)
{
	const char *result = json_get_text(report, "result");
	print_findings(client, source_id, json_object_get(report, "unrecorded"),
		       "not recorded: ", "what");
	print_findings(client, source_id, json_object_get(report, "differences"), "", "message");
	if (!text_equal(json_get_text(report, "outcome"), "succeeded"))
		print_notice("the replay has not finished: %s",
			     json_get_text(report, "error") ?: "it was interrupted");
	else if (text_equal(result, "diverged"))
		print_notice("the replay has diverged from the recording");
	else if (text_equal(result, "differed"))
		print_notice("every step has ended as recorded, with the differences above");
	else
		print_notice("every step went as recorded");
}

static bool has_kept_to_recording(const json_t *report)
{
	return text_equal(json_get_text(report, "outcome"), "succeeded") &&
	       !text_equal(json_get_text(report, "result"), "diverged");
}

int replay_main(char **argv)
{
	const char *from = NULL;
	bool json = false, is_live = false;
	// clang-format off
	const struct flag own[] = {
		{ "from", 0, "STEP", "Start as this step left it (default: the first)", .text = &from },
		{ "live", 0, NULL, "Use the network from the first request that was not recorded", .on = &is_live },
		{ 0 },
	};
	// clang-format on
	const struct usage usage = {
		.synopsis = "replay [FLAG...] SANDBOX",
		.about = "Runs a recorded sandbox's steps again in a new one, whose id it prints, "
			 "and "
			 "answers\nits requests from the recording. It exits with 1 if a step ends "
			 "otherwise, or a\nrequest was not recorded.",
		.tables = { own, JSON_FLAG(json) },
		.min_operands = 1,
		.max_operands = 1,
	};
	flags_parse(&usage, argv);

	struct error err;
	json_auto_t *body = json_pack("{sb}", "live", is_live);
	if (set_step(body, "from", from, &err) < 0)
		return fail(&err, 1);
	struct id id;
	owned(client) client = connect_to_sandbox(argv[0], &id, &err);
	if (!client)
		return fail(&err, 1);
	json_auto_t *accepted = operate(client, &id, "replay", body, &err);
	if (!accepted)
		return fail(&err, 1);
	const char *replay_id =
		json_string_value(json_array_get(json_object_get(accepted, "sandbox_ids"), 0));
	if (!id_valid(replay_id, "sbx_")) {
		error_foreign_reply(&err);
		return fail(&err, 1);
	}
	if (!json) {
		print_line(replay_id);
		fflush(stdout);
	}

	json_auto_t *report = await_report(client, replay_id, &err);
	if (!report)
		return fail(&err, 1);
	json_object_set_new(report, "sandbox_id", json_string(replay_id));
	if (json)
		print_json(report);
	else
		print_report(client, id.text, report);
	return has_kept_to_recording(report) ? 0 : 1;
}

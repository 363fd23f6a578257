/* Routes that read and purge histories. They also serve sandboxes that have been deleted. */
#include <inttypes.h>

#include "api/download.h"
#include "api/native/history/output.h"
#include "api/native/history/step_view.h"
#include "api/native/paging.h"
#include "api/native/query.h"
#include "api/native/route.h"
#include "api/native/schemas.h"

#define STEPS_PER_PAGE 200 /* each may hold long arguments */

struct histories_query {
	const char *sandbox;
};

struct steps_query {
	const char *kind, *order;
	int64_t after;
};

struct output_query {
	const char *format, *stream;
};

// clang-format off
static const struct schema history_schema = { TYPE_VIEW, "History",
	"A sandbox that has a history. It may have been deleted.", FIELDS(
	{ "sandbox_id", &sandbox_id_schema, "The sandbox's id." },
	{ "name", STRING, "Its name, if it had one.", NULLABLE },
	{ "steps", INTEGER, "The number of its last step." },
	{ "created_at", TIME, "When it was created." },
	{ "deleted_at", TIME, "When it was deleted.", NULLABLE },
) };

static json_t *history_view(const void *row)
{
	const struct history *history = row;
	return json_pack("{ss ss? sI so so}",
		"sandbox_id", history->id,
		"name", history->name,
		"steps", (json_int_t)history->last_step,
		"created_at", json_time_or_null(history->created_at),
		"deleted_at", json_time_or_null(history->deleted_at));
}

static const struct schema histories_query_schema = { TYPE_OBJECT, FIELDS(
	{ "sandbox", STRING,
	  "Lists only those with this name, or with these 5 or more characters at either end of their "
	  "id.", EMPTY_IS_ABSENT, INTO(histories_query, sandbox) },
) };

static const struct schema steps_query_schema = { TYPE_OBJECT, FIELDS(
	{ "kind", CHOICE_AMONG(step_kind_names),
	  "Lists only steps of this kind.", EMPTY_IS_ABSENT, INTO(steps_query, kind) },
	{ "order", CHOICE("asc", "desc"),
	  "`desc` lists the newest first. By default the oldest come first.", EMPTY_IS_ABSENT,
	  INTO(steps_query, order) },
	{ "after", RANGE(0, INT32_MAX),
	  "Lists only steps with a higher number.", EMPTY_IS_ABSENT, INTO(steps_query, after) },
) };

static const struct schema output_query_schema = { TYPE_OBJECT, FIELDS(
	{ "format", CHOICE("raw", "asciicast"),
	  "`raw` gives the bytes, and `asciicast` a recording of version 2 with their times.",
	  EMPTY_IS_ABSENT, .preset = "raw", INTO(output_query, format) },
	{ "stream", CHOICE("stdout", "stderr"),
	  "Gives only this stream. By default both come, in the order that they were read.",
	  EMPTY_IS_ABSENT, INTO(output_query, stream) },
) };
// clang-format on

static int list_histories(struct request *request, struct error *err)
{
	scoped(pager) pager = { 0 };
	struct histories_query query = { 0 };
	if (request_read_page(request, "histories", request->caller.org_id, &pager, err) < 0)
		return -1;
	if (request_read_query(request, &query, err) < 0)
		return -1;
	scoped(records) found = { 0 };
	if (histories_list(request->services->histories, &request->caller, query.sandbox,
			   &pager.page, &found, err) < 0)
		return -1;
	return reply_page_of_records(request, &pager, &found, history_view);
}

static int read_filter(struct request *request, const struct pager *pager,
		       struct step_filter *filter, struct error *err)
{
	struct steps_query query = { 0 };
	if (request_read_query(request, &query, err) < 0)
		return -1;
	*filter = (struct step_filter){ query.kind, query.after, INT64_MAX,
					text_equal(query.order, "desc") };
	uint64_t last;
	if (!pager->page.after[0])
		return 0;
	if (!text_to_u64(pager->page.after, &last) || last > INT32_MAX)
		return error_field(err, "cursor", "cursor does not belong to this collection");
	*(filter->newest_first ? &filter->below : &filter->above) = (int64_t)last;
	return 0;
}

static int list_steps(struct request *request, struct error *err)
{
	const char *sandbox_id = request->params[0];
	scoped(pager) pager = { 0 };
	struct step_filter filter;
	if (request_read_page(request, "history", sandbox_id, &pager, err) < 0)
		return -1;
	if (read_filter(request, &pager, &filter, err) < 0)
		return -1;
	pager.limit = lesser(pager.limit, STEPS_PER_PAGE);
	if (!pager.page.after[0])
		audit_catch_up(request->services->audit);
	scoped(step_page) found = { 0 };
	if (histories_list_steps(request->services->histories, &request->caller, sandbox_id,
				 &filter, pager.limit + 1, &found, err) < 0)
		return -1;
	const struct step *steps = found.steps.items;
	for (size_t i = 0; i < found.steps.count; i++) {
		struct id place;
		text_print(place.text, "%" PRId64, steps[i].number);
		if (!pager_add(&pager, place.text, step_view(&steps[i], &found)))
			break;
	}
	return reply_page(request, &pager);
}

static int read_step_number(const struct request *request, int64_t *number, struct error *err)
{
	uint64_t given;
	if (!text_to_u64(request->params[1], &given) || given > INT32_MAX)
		return error_set(err, ERR_INVALID, "a step is named by its number");
	*number = (int64_t)given;
	return 0;
}

static int get_step(struct request *request, struct error *err)
{
	int64_t number;
	if (read_step_number(request, &number, err) < 0)
		return -1;
	audit_catch_up(request->services->audit);
	const struct step_filter filter = { .above = number - 1, .below = number + 1 };
	scoped(step_page) found = { 0 };
	if (histories_list_steps(request->services->histories, &request->caller, request->params[0],
				 &filter, 1, &found, err) < 0)
		return -1;
	if (!found.steps.count)
		return error_set(err, ERR_NOT_FOUND, "no such step in its history: %.20s",
				 request->params[1]);
	return reply_json(request, 200, step_view(found.steps.items, &found));
}

struct output_reply {
	struct http_call *call;
	struct output_writer writer;
};

static void output_reply_clear(struct output_reply *reply)
{
	output_writer_clear(&reply->writer);
}

static int send_written(struct output_reply *reply, struct error *err)
{
	struct buffer *out = &reply->writer.out;
	int result = http_write_stream(reply->call, buffer_bytes(out), err);
	buffer_drop(out, SIZE_MAX);
	return result;
}

static int send_pieces(void *context, struct bytes pieces, struct error *err)
{
	struct output_reply *reply = context;
	output_writer_add(&reply->writer, pieces);
	return reply->writer.out.len ? send_written(reply, err) : 0;
}

static int send_output(const struct histories *histories, struct output_reply *reply,
		       struct error *err)
{
	output_writer_begin(&reply->writer);
	if (histories_read_output(histories, reply->writer.step,
				  &(struct byte_sink){ send_pieces, reply }, err) < 0)
		return -1;
	output_writer_end(&reply->writer);
	return send_written(reply, err);
}

static int get_output(struct request *request, struct error *err)
{
	const struct histories *histories = request->services->histories;
	struct output_query query = { 0 };
	int64_t number;
	if (request_read_query(request, &query, err) < 0 ||
	    read_step_number(request, &number, err) < 0)
		return -1;
	scoped(step) step = { 0 };
	if (histories_get_step(histories, &request->caller, request->params[0], number, &step,
			       err) < 0)
		return -1;
	if (!step_has_process(&step))
		return error_set(err, ERR_NOT_FOUND, "only a command or a terminal has output");

	scoped(output_reply)
		reply = { request->call, { &step, text_equal(query.format, "asciicast") } };
	if (query.stream)
		reply.writer.only_stream =
			text_equal(query.stream, "stderr") ? PIECE_STDERR : PIECE_STDOUT;
	http_add_field(request->call, "X-Content-Type-Options", "nosniff");
	http_begin_stream(request->call, 200, RAW_BYTES);
	if (send_output(histories, &reply, err) < 0)
		http_break_off(request->call);
	return 0;
}

static int purge_history(struct request *request, struct error *err)
{
	if (histories_purge(request->services->histories, &request->caller, request->params[0],
			    err) < 0)
		return -1;
	return reply_no_content(request);
}

// clang-format off
static const struct route routes[] = {
	{ "GET", "/v1/histories", KEY, list_histories,
	  DOC("listHistories", "List the sandboxes that have a history, the newest first"),
	  .query = &histories_query_schema, REPLY_PAGE(&history_schema) },
	{ "GET", SANDBOX "/history", KEY, list_steps,
	  DOC("listSteps", "List the steps of a sandbox's history"),
	  .details = "The sandbox may have been deleted. A page has at most 200 steps.",
	  .query = &steps_query_schema, REPLY_PAGE(&step_schema) },
	{ "DELETE", SANDBOX "/history", ADMIN_KEY, purge_history,
	  DOC("purgeHistory", "Delete a sandbox's history"),
	  .details = "Its audit records stay. A recorded sandbox must be deleted first.",
	  REPLY(204, "The history is deleted.") },
	{ "GET", SANDBOX "/history/{}", KEY, get_step,
	  DOC("getStep", "Get a step"), REPLY(200, "The step.", &step_schema) },
	{ "GET", SANDBOX "/history/{}/output", KEY, get_output,
	  DOC("getStepOutput", "Get what is kept of a command's or a terminal's output"),
	  .details = "A line in brackets stands for what is not kept.",
	  .query = &output_query_schema, REPLY(200, "The output.", .media_type = RAW_BYTES) },
};
// clang-format on

const struct route_table history_routes = { "History and recording", routes, COUNT(routes) };

/* Routes for the events of operations. Events are not stored; an operation's record tells which of
 * its three it has had. */
#include "api/native/event_stream.h"
#include "api/native/paging.h"
#include "api/native/route.h"
#include "api/native/schemas.h"
#include "control/common/notifier.h"
#include "control/sandboxes/sandboxes.h"
#include "http/url.h"

enum { CREATED = 1, CLAIMED, ENDED };
#define EVENTS_PER_OPERATION ENDED

static const char *event_type(const struct operation *operation, int64_t step)
{
	if (step != ENDED)
		return step == CREATED ? "operation.created" : "operation.claimed";
	return operation->state == OPERATION_SUCCEEDED ? "operation.completed"
	       : operation->state == OPERATION_EXPIRED ? "operation.expired"
						       : "operation.failed";
}

// clang-format off
static const struct schema event_schema = { TYPE_VIEW, "OperationEvent",
	"One step in the life of an operation.", FIELDS(
	{ "operation_id", &operation_id_schema, "The operation's id." },
	{ "sequence", INTEGER, "The event's id, which rises within one list or stream." },
	{ "event_type", CHOICE("operation.created", "operation.claimed", "operation.completed",
	  "operation.failed", "operation.expired"),
	  "The step. An operation is claimed when it begins to run." },
	{ "event", VIEW(
		{ "kind", STRING, "The operation's kind." },
		{ "sandbox_id", &sandbox_id_schema, "The sandbox's id." },
		{ "automatic", BOOLEAN, "Whether the server queued the operation by itself." },
		{ "sandbox_state", &sandbox_state_schema,
		  "The state in which the operation left the sandbox.", OPTIONAL },
		{ "error_code", STRING, "The code of the operation's error.", OPTIONAL },
		{ "message", STRING, "What went wrong, for people.", OPTIONAL },
	  ), "What happened." },
	{ "created_at", TIME, "When it happened." },
) };

static const struct schema lifecycle_query = { TYPE_OBJECT, FIELDS(
	{ "follow", BOOLEAN,
	  "With false, the stream ends after the events so far.", .preset = "true" },
) };
// clang-format on

/* NULL if it has not happened, or not yet. */
// clang-format off
static json_t *event_view(const struct operation *operation, int64_t step, int64_t sequence)
{
	int64_t time = step == CREATED ? operation->created_at
		     : step == CLAIMED ? operation->started_at : operation->completed_at;
	bool failed = step == ENDED && operation->error_code[0];
	bool has_state = step == ENDED && operation->final_state[0];
	if (!time)
		return NULL;
	return json_pack("{ss sI ss s{so ss sb ss* ss* so*} so}",
		"operation_id", operation->id,
		"sequence", (json_int_t)sequence,
		"event_type", event_type(operation, step),
		"event",
			"kind", json_sprintf("%s_sandbox", verb_names[operation->verb]),
			"sandbox_id", operation->sandbox_id,
			"automatic", operation->automatic != 0,
			"sandbox_state", has_state ? operation->final_state : NULL,
			"error_code", failed ? operation->error_code : NULL,
			"message", failed ? json_text_or_null(operation->error_message) : NULL,
		"created_at", json_time_or_null(time));
}
// clang-format on

static void put_operation(struct event_stream *stream, const struct operation *operation,
			  int64_t base)
{
	for (int64_t step = greater(stream->after - base, 0) + 1; step <= ENDED; step++) {
		json_t *event = event_view(operation, step, base + step);
		if (event)
			event_stream_put(stream, event_type(operation, step), base + step, event);
	}
}

static int stream_operation(struct request *request, struct operation *operation, struct error *err)
{
	scoped(event_stream) stream = { request };
	if (event_stream_begin(&stream, err) < 0)
		return -1;
	for (;;) {
		int64_t updated_at = operation->updated_at;
		struct change_mark mark =
			notifier_mark(request->services->notifier, operation->sandbox_id);
		put_operation(&stream, operation, 0);
		if (!event_stream_flush(&stream) || operation->completed_at ||
		    (operations_get(request->services->operations, &request->caller,
				    request->params[0], 0, operation, err) < 0 &&
		     err->kind != ERR_UNAVAILABLE))
			return 0;
		if (operation->updated_at == updated_at && !operation->completed_at)
			notifier_wait(request->services->notifier, mark, stream.next_heartbeat);
	}
}

static int get_operation_events(struct request *request, struct error *err)
{
	struct operation operation = { 0 };
	if (operations_get(request->services->operations, &request->caller, request->params[0], 0,
			   &operation, err) < 0)
		return -1;
	if (h1_has_item(request->head, "Accept", "text/event-stream"))
		return stream_operation(request, &operation, err);

	scoped(pager) pager = { 0 };
	uint64_t after = 0;
	if (request_read_page(request, "events", operation.id, &pager, err) < 0)
		return -1;
	if (!text_to_u64(pager.page.after, &after))
		text_to_u64(h1_get(request->head, "Last-Event-ID"), &after);
	for (int64_t step = (int64_t)lesser(after, ENDED) + 1; step <= ENDED; step++) {
		json_t *event = event_view(&operation, step, step);
		if (event && !pager_add(&pager, (char[]){ (char)('0' + step), 0 }, event))
			break;
	}
	return reply_page(request, &pager);
}

/* An operation's events wait for the end of the one before it, so that their ids only rise. */
static int put_sandbox(struct event_stream *stream, struct error *err)
{
	struct request *request = stream->request;
	scoped(records) found = { 0 };
	if (operations_of_sandbox(request->services->operations, &request->caller,
				  request->params[0], stream->after / EVENTS_PER_OPERATION, &found,
				  err) < 0)
		return -1;
	const struct operation *operations = found.items;
	for (size_t i = 0; i < found.count && (i == 0 || operations[i - 1].completed_at); i++)
		put_operation(stream, &operations[i], operations[i].place * EVENTS_PER_OPERATION);
	return 0;
}

static int stream_lifecycle(struct request *request, struct error *err)
{
	scoped(sandbox) sandbox = { 0 };
	scoped(event_stream) stream = { request };
	if (sandboxes_get(request->services->sandboxes, &request->caller, request->params[0],
			  &sandbox, err) < 0 ||
	    event_stream_begin(&stream, err) < 0)
		return -1;
	scoped(buffer) follow = { 0 };
	query_get(request->query, "follow", &follow, err);
	bool follows = !text_equal(buffer_text(&follow), "false");
	for (bool is_gone = false;;) {
		struct change_mark mark =
			notifier_mark(request->services->notifier, request->params[0]);
		bool is_away = put_sandbox(&stream, err) < 0;
		bool caught_up = !stream.out.len && !change_mark_is_stale(mark) &&
				 now_ms() < stream.next_heartbeat;
		if ((is_away && (!follows || err->kind != ERR_UNAVAILABLE)) ||
		    !event_stream_flush(&stream) ||
		    (caught_up && !is_away && (!follows || is_gone))) {
			if (is_away)
				http_break_off(request->call);
			return 0;
		}
		/* Its last events may have come since we looked. */
		is_gone = is_gone || (caught_up &&
				      sandboxes_get(request->services->sandboxes, &request->caller,
						    request->params[0], &sandbox, err) < 0 &&
				      err->kind == ERR_NOT_FOUND);
		if (caught_up && (is_away || !is_gone))
			notifier_wait(request->services->notifier, mark, stream.next_heartbeat);
	}
}

// clang-format off
static const struct route routes[] = {
	{ "GET", "/v1/operations/{op_}/events", KEY, get_operation_events,
	  DOC("getOperationEvents", "Get an operation's events"),
	  .is_paged = true, HEADERS(LAST_EVENT_ID),
	  REPLY(200, "A page, or with `Accept: text/event-stream` a stream.",
	    PAGE_OF(&event_schema), EVENTS(&event_schema)) },
	{ "GET", SANDBOX "/lifecycle-events", KEY, stream_lifecycle,
	  DOC("streamLifecycle", "Follow the events of all of a sandbox's operations"),
	  .query = &lifecycle_query, HEADERS(LAST_EVENT_ID),
	  REPLY(200, "The stream.", EVENTS(&event_schema)) },
};
// clang-format on

const struct route_table operation_event_routes = { "Operations", routes, COUNT(routes) };

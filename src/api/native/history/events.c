/* The route of an organisation's events. */
#include "api/native/event_stream.h"
#include "api/native/query.h"
#include "api/native/route.h"
#include "api/native/schemas.h"
#include "control/history/history.h"

#define EXPIRED "events.expired"

struct events_query {
	bool follows;
	int64_t since;
};

// clang-format off
static const struct schema event_schema = { TYPE_VIEW, "OrgEvent",
	"Something that has happened to one of an organisation's sandboxes. It is also the body of a "
	"webhook's request.", FIELDS(
	{ "id", STRING, "The event's id, which a webhook gets as `webhook-id` too.", OPTIONAL },
	{ "type", STRING,
	  "What has happened. `" EXPIRED "` has only `data.count`, and stands for events that a "
	  "stream has missed because they are no longer kept." },
	{ "timestamp", TIME, "When it happened.", OPTIONAL },
	{ "sandbox_id", &sandbox_id_schema, "The sandbox's id.", OPTIONAL },
	{ "sandbox_name", STRING, "Its name, if it has one.", OPTIONAL | NULLABLE },
	{ "step", INTEGER, "The step of its history that says more.", OPTIONAL },
	{ "key_id", STRING, "The API key that asked for it, if one did.", OPTIONAL | NULLABLE },
	{ "data", MAP_OF(SCHEMA(TYPE_SCALAR)), "Some of that step's fields." },
) };

static const struct schema query_schema = { TYPE_OBJECT, FIELDS(
	{ "follow", BOOLEAN, "With false, the stream ends after the events so far.", .preset = "true",
	  INTO(events_query, follows) },
	{ "since", TIME,
	  "Starts at this time, unless there is a `Last-Event-ID`. By default it starts with the "
	  "oldest event that is kept.", EMPTY_IS_ABSENT, INTO(events_query, since) },
) };
// clang-format on

static int put_batch(struct event_stream *stream, bool *has_more, struct error *err)
{
	struct request *request = stream->request;
	scoped(event_batch) batch = { 0 };
	if (event_log_read(request->services->events, &request->caller, stream->after, &batch,
			   err) < 0)
		return -1;
	if (batch.expired)
		event_stream_put(stream, EXPIRED, stream->after + batch.expired,
				 json_pack("{ss s{sI}}", "type", EXPIRED, "data", "count",
					   (json_int_t)batch.expired));
	const struct event *events = batch.events.items;
	for (size_t i = 0; i < batch.events.count; i++)
		event_stream_put(stream, events[i].type, events[i].place,
				 event_as_json(&events[i]));
	stream->after = batch.last_place;
	*has_more = batch.has_more;
	return 0;
}

static void send_events(struct event_stream *stream, bool follows)
{
	struct event_log *log = stream->request->services->events;
	for (;;) {
		struct change_mark mark = event_log_mark(log);
		bool has_more = false;
		struct error err;
		/* A follower outlasts an outage of the database. */
		if (put_batch(stream, &has_more, &err) < 0 &&
		    (!follows || err.kind != ERR_UNAVAILABLE)) {
			http_break_off(stream->request->call);
			return;
		}
		if (!event_stream_flush(stream) || (!follows && !has_more))
			return;
		if (!has_more)
			event_log_wait(log, mark, stream->next_heartbeat);
	}
}

static int stream_events(struct request *request, struct error *err)
{
	struct event_log *log = request->services->events;
	struct events_query query = { 0 };
	if (request_read_query(request, &query, err) < 0)
		return -1;
	if (event_log_catch_up(log, err) < 0)
		return -1;
	scoped(event_stream) stream = { request };
	if (event_stream_read_cursor(&stream, err) < 0)
		return -1;
	if (!stream.after &&
	    event_log_seek(log, &request->caller, query.since, &stream.after, err) < 0)
		return -1;
	bool has_more;
	if (put_batch(&stream, &has_more, err) < 0) /* a wrong cursor still gets an error reply */
		return -1;
	event_stream_open(&stream);
	send_events(&stream, query.follows);
	return 0;
}

// clang-format off
static const struct route routes[] = {
	{ "GET", "/v1/events", KEY, stream_events,
	  DOC("streamOrgEvents", "Follow the events of all sandboxes that the key reaches"),
	  .query = &query_schema, HEADERS(LAST_EVENT_ID),
	  REPLY(200, "The stream.", EVENTS(&event_schema)) },
};
// clang-format on

const struct route_table event_routes = { "Events and webhooks", routes, COUNT(routes) };

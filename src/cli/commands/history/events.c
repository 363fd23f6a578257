/* `airlock events`: those of one sandbox, or of all. */
#include "base/alloc.h"
#include "base/fiber.h"
#include "cli/commands/commands.h"
#include "cli/requests/body.h"
#include "cli/requests/connect.h"
#include "cli/requests/sandboxes.h"
#include "client/event_source.h"
#include "command/print.h"

#define SHOWN_BEFORE_FOLLOWING "1m"
#define RECONNECT_AFTER_MS 1000

struct listing {
	struct client *client;
	struct buffer route;
	void (*describe)(const json_t *event, struct buffer *line);
	bool json, has_opened;
	char last_id[32];
};

static void listing_clear(struct listing *listing)
{
	client_free(listing->client);
	buffer_clear(&listing->route);
}

static void add_part(const char *part, struct buffer *line)
{
	if (part)
		buffer_printf(line, "%s%s", line->len ? "  " : "", part);
}

static void describe_lifecycle_event(const json_t *whole, struct buffer *line)
{
	const json_t *event = json_object_get(whole, "event");
	add_part(json_get_text(whole, "created_at"), line);
	add_part(json_get_text(event, "kind"), line);
	add_part(json_get_text(whole, "event_type"), line);
	add_part(json_get_text(event, "sandbox_state"), line);
	add_part(json_get_text(event, "message"), line);
}

static void describe_org_event(const json_t *event, struct buffer *line)
{
	add_part(json_get_text(event, "timestamp"), line);
	add_part(json_get_text(event, "type"), line);
	add_part(json_get_text(event, "sandbox_id"), line);
	add_part(json_get_text(event, "sandbox_name"), line);
	const char *name;
	json_t *value;
	json_object_foreach(json_object_get(event, "data"), name, value) {
		buffer_printf(line, "  %s=", name);
		json_write(value, line);
	}
}

static int print_event(const struct listing *listing, struct bytes data, struct error *err)
{
	json_auto_t *event = json_parse(data, err);
	if (!event)
		return -1;
	scoped(buffer) line = { 0 };
	if (listing->json)
		json_write(event, &line);
	else
		listing->describe(event, &line);
	print_line(buffer_text(&line));
	if (fflush(stdout) != 0)
		return error_sys(err, "write");
	return 0;
}

/* Prints what comes after the last event that it has printed, until the stream ends. */
static int print_events(struct listing *listing, struct error *err)
{
	scoped(event_source) source = { 0 };
	const struct client_request request = {
		"GET",
		buffer_text(&listing->route),
		.last_event_id = listing->last_id[0] ? listing->last_id : NULL,
	};
	if (client_open(listing->client, &request, &source.response, err) < 0)
		return -1;
	listing->has_opened = true;
	for (;;) {
		struct sse_event event;
		enum event_result result = event_source_next(&source, &event, err);
		if (result != EVENT_READ)
			return result == EVENT_FAILED ? -1 : 0;
		if (event.data.len && print_event(listing, event.data, err) < 0)
			return -1;
		if (event.id.len)
			text_print(listing->last_id, "%.*s", (int)event.id.len, event.id.at);
	}
}

static int list_of_sandbox(struct listing *listing, const char *sandbox, bool follows,
			   struct error *err)
{
	struct id id;
	listing->client = connect_to_sandbox(sandbox, &id, err);
	if (!listing->client)
		return -1;
	listing->describe = describe_lifecycle_event;
	buffer_printf(&listing->route, "/v1/sandboxes/%s/lifecycle-events%s", id.text,
		      follows ? "" : "?follow=false");
	return print_events(listing, err);
}

/* A follower outlasts a restart of the server. */
static int list_of_org(struct listing *listing, const char *since, bool follows, struct error *err)
{
	struct timestamp start;
	if (since && since_from_text(since, &start, err) < 0)
		return -1;
	listing->client = connect_to_server(err);
	if (!listing->client)
		return -1;
	listing->describe = describe_org_event;
	buffer_printf(&listing->route, "/v1/events?follow=%s", follows ? "true" : "false");
	route_add_filter(&listing->route, "since", since ? start.text : NULL);
	for (;;) {
		int result = print_events(listing, err);
		if (!follows || !listing->has_opened || (result < 0 && !client_may_retry(err)))
			return result;
		fiber_sleep(RECONNECT_AFTER_MS);
	}
}

int events_main(char **argv)
{
	scoped(listing) listing = { 0 };
	const char *since = NULL;
	bool follows = false;
	const struct flag own[] = {
		{ "follow", 'f', NULL, "Go on with new events", .on = &follows },
		{ "since", 0, "TIME",
		  "Only from then on (default: all, or " SHOWN_BEFORE_FOLLOWING " with --follow)",
		  .text = &since },
		{ 0 },
	};
	const struct usage usage = {
		.synopsis = "events [FLAG...] [SANDBOX]",
		.about = "Shows what has happened to all sandboxes, or to one.",
		.tables = { own, JSON_FLAG(listing.json) },
		.max_operands = 1,
	};
	flags_parse(&usage, argv);
	if (argv[0] && since)
		exit_with_usage(&usage, "--since goes with no SANDBOX");
	if (follows && !since)
		since = SHOWN_BEFORE_FOLLOWING;

	struct error err;
	int result = argv[0] ? list_of_sandbox(&listing, argv[0], follows, &err)
			     : list_of_org(&listing, since, follows, &err);
	return result < 0 ? fail(&err, 1) : 0;
}

#include "client/events.h"

#include "base/encoding.h"
#include "base/file.h"
#include "client/event_source.h"

#define GIVE_UP_AFTER MINUTES(2)

struct follower {
	struct client *client;
	event_reader *reader;
	void *context;
	char last_event_id[24];
	bool made_progress, has_exited, has_failed_for_good;
};

/* Cuts the output out of the event before parsing. The JSON parser would spend ten times as long
 * on it as everything else takes. */
static json_t *parse_event(struct bytes text, struct buffer *output, struct error *err)
{
	scoped(buffer) rest = { 0 };
	struct bytes before, encoded;
	if (bytes_split_at(&text, ",\"data_base64\":\"", &before)) {
		if (!bytes_split_at(&text, "\"", &encoded) || !base64_decode(encoded, output)) {
			error_set(err, ERR_INTERNAL, "the server sent bad base64");
			return NULL;
		}
		buffer_add(&rest, before);
	}
	buffer_add(&rest, text);
	return json_parse(buffer_bytes(&rest), err);
}

int error_from_event(const json_t *event, struct error *err)
{
	const char *message = json_get_text(event, "message");
	enum error_kind kind = json_get_bool(event, "retryable") ? ERR_BUSY : ERR_PRECONDITION;
	return error_set(err, kind, "%s", message ? message : "the stream failed");
}

static int handle_event(struct follower *follower, const struct sse_event *raw, struct error *err)
{
	if (!raw->data.len)
		return 0;
	scoped(buffer) output = { 0 };
	json_auto_t *event = parse_event(raw->data, &output, err);
	if (!event || follower->reader(follower->context, event, buffer_bytes(&output), err) < 0) {
		follower->has_failed_for_good = true;
		return -1;
	}
	if (raw->id.len)
		text_print(follower->last_event_id, "%.*s", (int)raw->id.len, raw->id.at);
	const char *type = json_get_text(event, "type");
	follower->has_exited = text_equal(type, "process_exited");
	if (text_equal(type, "error"))
		return error_from_event(event, err);
	return 0;
}

static int read_stream(struct follower *follower, const json_t *command, struct error *err)
{
	const json_t *attach = json_object_get(command, "attach");
	struct client_request request = {
		.method = "GET",
		.path = json_get_text(attach, "events_url"),
		.token = json_get_text(attach, "token"),
		.last_event_id = follower->last_event_id[0] ? follower->last_event_id : NULL,
	};
	if (!text_after(request.path, "/") || !request.token)
		return error_foreign_reply(err);
	scoped(event_source) source = { 0 };
	if (client_open(follower->client, &request, &source.response, err) < 0)
		return -1;
	while (!follower->has_exited) {
		struct sse_event event;
		enum event_result result = event_source_next(&source, &event, err);
		if (result == EVENT_STREAM_ENDED)
			return error_set(err, ERR_UNAVAILABLE,
					 "the stream ended before the process did");
		if (result == EVENT_FAILED || handle_event(follower, &event, err) < 0)
			return -1;
		if (event.id.len || !event.data.len) /* output or a heartbeat */
			follower->made_progress = true;
	}
	return 0;
}

static int reattach(struct follower *follower, const json_t *command, struct error *err)
{
	struct path path =
		path_of("/v1/sandboxes/%s/processes/%s:attach",
			json_get_text(command, "sandbox_id"), json_get_text(command, "process_id"));
	json_auto_t *renewed = NULL;
	if (client_post(follower->client, path.text, NULL, &renewed, err) < 0)
		return -1;
	return read_stream(follower, renewed, err);
}

int client_follow(struct client *client, const json_t *command, event_reader *reader, void *context,
		  struct error *err)
{
	struct follower follower = { client, reader, context, .made_progress = true };
	int result = read_stream(&follower, command, err);
	int64_t give_up_at = NEVER;
	while (result < 0 && !follower.has_failed_for_good) {
		/* The time counts from the failure, since this process may have been stopped for
		 * long. */
		if (follower.made_progress)
			give_up_at = deadline_in(GIVE_UP_AFTER);
		follower.made_progress = false;
		if (!client_may_retry(err) || now_ms() > give_up_at || !fiber_sleep(250))
			break;
		result = reattach(&follower, command, err);
	}
	return result;
}

/* What a command or a watch tells its reader. Output is fetched only as fast as the client takes
 * it, so a stream holds one answer of the agent's at a time. */
#include "api/native/sessions/session_events.h"

#include "api/native/files/file_views.h"
#include "api/native/messages.h"
#include "api/native/route.h"
#include "api/native/sessions/exit_status.h"
#include "api/native/sessions/feed.h"
#include "control/sessions/file_changes.h"

/* SPACE's event ids for output, which stay below 2^53 for JavaScript's sake. */
#define ID_BASE (1ULL << 52)
#define ID_SHIFT 18

static uint64_t id_of(uint64_t chunk)
{
	return ID_BASE + (chunk << ID_SHIFT);
}

static void put_resync(struct feed *feed, uint64_t id, const char *reason)
{
	feed_put(feed, "resync_required", id, json_pack("{ss}", "reason", reason));
}

/* True if some was lost. */
static bool put_output(struct feed *feed, const struct process_output *output)
{
	bool has_gap = output->first != feed->after + 1;
	feed->after = output->first - 1;
	if (has_gap)
		put_resync(feed, id_of(feed->after), "cursor_out_of_window");
	for (size_t i = 0; i < output->count && !feed->client_gone; i++) {
		feed->after++;
		feed_put_output(feed, id_of(feed->after), feed->after, &output->chunks[i]);
	}
	return has_gap && output->first > 1;
}

static int follow_process(struct feed *feed, struct attachment *attachment, struct error *err)
{
	uint32_t pid;
	if (attachment_start(attachment, &pid, err) < 0)
		return -1;
	feed_put(feed, "process_started", 0,
		 json_pack("{ss sI}", "process_id", feed->session_id, "pid", (json_int_t)pid));
	feed->has_started = true;
	waitq_wake(&feed->started);
	if (feed->foreign_cursor)
		put_resync(feed, id_of(0), "cursor_replay_unavailable");

	bool truncated = false;
	for (feed_flush(feed); !feed->client_gone; feed_flush(feed)) {
		scoped(process_output) output = { 0 };
		int got = attachment_read(attachment, feed->after, &output, err);
		if (got < 0)
			return -1;
		if (!got)
			feed_put_heartbeat(feed);
		else if (put_output(feed, &output))
			truncated = true;
		if (got && output.ended) {
			feed_put(feed, "process_exited", 0,
				 json_pack("{ss ss si sb sb sb}", "process_id", feed->session_id,
					   "status", exit_status_of(&output.status), "exit_code",
					   process_exit_code(&output.status), "output_truncated",
					   truncated, "oom_killed", output.status.oom_killed,
					   "disk_full", output.status.disk_full));
			break;
		}
	}
	return 0;
}

static void put_change(struct feed *feed, const struct file_change *change)
{
	json_auto_t *kinds = change_kinds_view(change->kinds);
	json_t *fields = json_pack("{sI sO}", "seq", (json_int_t)++feed->after, "kind",
				   json_array_get(kinds, 0));
	json_set_path(fields, "path", change->path);
	feed_put(feed, "file_event", feed->after, fields);
}

static int follow_watch(struct feed *feed, struct file_watch *watch, struct error *err)
{
	if (feed->foreign_cursor)
		put_resync(feed, ++feed->after, "cursor_replay_unavailable");
	for (feed_flush(feed); !feed->client_gone; feed_flush(feed)) {
		struct file_change change;
		enum watch_event event = file_watch_next(watch, &change, err);
		if (event == WATCH_FAILED || event == WATCH_ENDED)
			return event == WATCH_FAILED ? -1 : 0;
		if (event == WATCH_CHANGE)
			put_change(feed, &change);
		else if (event == WATCH_RESTARTED)
			put_resync(feed, ++feed->after, "file_watch_restarted");
		else
			feed_put_heartbeat(feed);
	}
	return 0;
}

/* A client may change files as soon as it sees `attached`, so a watch is in place by then. */
static int start_watch(struct file_watch *watch, struct attachment *attachment, struct error *err)
{
	if (file_watch_start(watch, err) < 0)
		return -1;
	return attachment_start(attachment, &(uint32_t){ 0 }, err);
}

static int follow(struct feed *feed, struct attachment *attachment, struct error *err)
{
	bool is_process = session_has_process(attachment_session(attachment));
	scoped(file_watch) watch = { feed->request->services->connections, attachment };
	int result = is_process ? 0 : start_watch(&watch, attachment, err);
	feed_put_attached(feed);
	feed_flush(feed);
	if (result < 0 || feed->client_gone)
		return result;
	if (is_process)
		return follow_process(feed, attachment, err);
	return follow_watch(feed, &watch, err);
}

void feed_follow(struct feed *feed, struct attachment *attachment)
{
	struct error err;
	const char *reason = "backend_closed";
	if (follow(feed, attachment, &err) < 0) {
		bool is_process = session_has_process(attachment_session(attachment));
		const char *code = !is_process                    ? "backend_stream_error"
				   : err.kind == ERR_PRECONDITION ? "process_not_started"
				   : err.kind == ERR_NOT_FOUND    ? "session_not_found"
								  : "backend_stream_error";
		reason = err.kind == ERR_UNAUTHORIZED ? "revoked"
			 : feed->client_is_leaving    ? "client_closed"
						      : "error";
		if (text_equal(reason, "error"))
			feed_put_error(feed, code, &err);
	}
	feed_put_closed(feed, reason);
	feed_flush(feed);
}

static int read_cursor(struct feed *feed, const struct session *session, struct error *err)
{
	const char *cursor = h1_get(feed->request->head, "Last-Event-ID");
	uint64_t id;
	if (!cursor || !*cursor)
		return 0;
	if (!text_to_u64(cursor, &id) || id >= 2 * ID_BASE)
		return error_set(err, ERR_INVALID, "Last-Event-ID must be the id of an event");
	feed->foreign_cursor =
		!session_has_process(session) || id < ID_BASE || id % (1 << ID_SHIFT);
	feed->after = !session_has_process(session) ? id
		      : feed->foreign_cursor        ? 0
						    : (id - ID_BASE) >> ID_SHIFT;
	return 0;
}

static int run_stream(struct feed *feed, const char *token, int status, struct error *err)
{
	struct request *request = feed->request;
	http_call_interrupt_on_hangup(request->call);
	owned(attachment) attachment = attachment_open(request->services->attachments,
						       feed->session_id, token, ONLY_READS, err);
	if (!attachment || read_cursor(feed, attachment_session(attachment), err) < 0)
		return -1;
	reply_begin_events(request, status);
	feed_follow(feed, attachment);
	return 0;
}

static int stream_events(struct request *request, struct error *err)
{
	scoped(feed) feed = { request, request->params[0] };
	return run_stream(&feed, request->bearer, 200, err);
}

bool stream_new_command(struct request *request, const char *session_id, const char *token,
			json_t *command)
{
	scoped(feed) feed = { request, session_id };
	feed_put(&feed, "command", 0, json_pack("{sO}", "command", command));
	struct error later; /* the client meets it again when it attaches by itself */
	return run_stream(&feed, token, 201, &later) == 0;
}

// clang-format off
static const struct route routes[] = {
	{ "GET", SESSION "/events", STREAM_TOKEN, stream_events, .served_at = AT_SESSION,
	  DOC("streamEvents", "Follow a session's events, and start its command if need be"),
	  HEADERS({ "Last-Event-ID", MATCHING("^[0-9]+$"),
	    "Continues after the event with this id." }),
	  REPLY(200, "The stream.", EVENTS(&session_event_schema)) },
};
// clang-format on

const struct route_table session_event_routes = { "Sessions", routes, COUNT(routes) };

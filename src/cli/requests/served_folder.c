#include "cli/requests/served_folder.h"

#include <fcntl.h>
#include <sys/resource.h>

#include "base/alloc.h"
#include "base/task.h"
#include "base/watch.h"
#include "command/print.h"
#include "http/url.h"
#include "share/folder/folder.h"
#include "share/session.h"
#include "wire/fields.h"

#define RECONNECT_EVERY 250
#define SERVER_SILENT_MAX SECONDS(90) /* it pings every 30 */
#define GOODBYE_TIMEOUT SECONDS(2)
#define EDITS_GATHERED_FOR 20
#define ID_BITS 52 /* what a JSON number holds exactly */

struct served_folder {
	struct mount_text mount;
	struct folder_destination destination;
	uint64_t id;
	struct tree *tree;
	struct share_session *session;
	struct watch *edits; /* NULL if the folder cannot be watched */

	struct client_response connection;
	struct buffer in, out;
	struct task server;
};

/* Each file that the guest has open is open here too. */
static void raise_file_limit(void)
{
	struct rlimit files;
	if (getrlimit(RLIMIT_NOFILE, &files) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
}

struct served_folder *served_folder_new(const struct mount_text *mount, struct error *err)
{
	raise_file_limit();
	owned(served_folder) folder = xzalloc(sizeof(*folder));
	folder->mount = *mount;
	random_fill(&folder->id, sizeof(folder->id));
	folder->id = (folder->id >> (64 - ID_BITS)) | 1;
	const struct folder_options options = { mount->is_read_only, !mount->is_unprotected };
	folder->tree = local_folder_open(mount->source.text, &options, err);
	if (!folder->tree)
		return NULL;
	folder->session = share_session_new(folder->tree);
	int events = local_folder_events(folder->tree);
	if (events < 0)
		return take(folder);
	folder->edits = watch_new(fcntl(events, F_DUPFD_CLOEXEC, 0), err);
	return folder->edits ? take(folder) : NULL;
}

static int open_connection(struct served_folder *folder, bool reconnects, struct error *err)
{
	const struct folder_destination *to = &folder->destination;
	scoped(buffer) route = { 0 };
	buffer_printf(&route, "/v1/sandboxes/%s/folder?id=%ju&read_only=%s&reconnect=%s&mount=",
		      to->sandbox.text, (uintmax_t)folder->id,
		      folder->mount.is_read_only ? "true" : "false", reconnects ? "true" : "false");
	url_encode(folder->mount.path.text, &route);
	if (to->user) {
		buffer_add_text(&route, "&user=");
		url_encode(to->user, &route);
	}
	scoped(client_response) connection = { 0 };
	if (client_open_socket(to->client, buffer_text(&route), client_api_key(to->client),
			       &connection, err) < 0)
		return -1;
	folder->connection = connection;
	connection = (struct client_response){ 0 };
	return 0;
}

static void close_connection(struct served_folder *folder)
{
	share_session_disconnect(folder->session);
	client_response_clear(&folder->connection);
	folder->connection = (struct client_response){ 0 };
	buffer_clear(&folder->in);
	buffer_clear(&folder->out);
}

/* All of `out` is queued before the first wait, so that two fibers' records never mix. */
static int send_output(struct served_folder *folder, struct error *err)
{
	struct bytes rest = buffer_bytes(&folder->out);
	while (rest.len) {
		struct websocket_message message = { .is_binary = true };
		bytes_split(&rest, lesser(rest.len, WEBSOCKET_MESSAGE_MAX), &message.data);
		websocket_put(folder->connection.socket, message);
	}
	buffer_drop(&folder->out, SIZE_MAX);
	return websocket_flush(folder->connection.socket, err);
}

static int serve_requests(struct served_folder *folder, struct error *err)
{
	struct bytes rest = buffer_bytes(&folder->in);
	for (;;) {
		enum share_step step = share_session_serve(folder->session, &rest, &folder->out);
		if (step == SHARE_BROKEN)
			return error_set(err, ERR_INVALID, "the guest has sent no proper request");
		if (step == SHARE_NEEDS_MORE)
			break;
		if (folder->out.len >= SHARE_DATA_MAX && send_output(folder, err) < 0)
			return -1;
	}
	buffer_drop(&folder->in, folder->in.len - rest.len);
	return send_output(folder, err);
}

static void report_edits(void *arg)
{
	struct served_folder *folder = arg;
	struct error err;
	while (watch_readable(folder->edits, NEVER)) {
		share_session_poll(folder->session, &folder->out);
		if (send_output(folder, &err) < 0 || !fiber_sleep(EDITS_GATHERED_FOR))
			return;
	}
}

static void serve_connection(struct served_folder *folder)
{
	struct error err;
	scoped(task) reporter = { 0 };
	if (folder->edits && task_start(&reporter, report_edits, folder, &err) < 0)
		return;
	struct websocket_message message;
	while (websocket_next(folder->connection.socket, &message, SERVER_SILENT_MAX, &err) ==
	       WS_MESSAGE) {
		if (message.is_binary)
			buffer_add(&folder->in, message.data);
		if (serve_requests(folder, &err) < 0)
			return;
	}
}

static int reconnect(struct served_folder *folder, struct error *err)
{
	close_connection(folder);
	while (fiber_sleep(RECONNECT_EVERY)) {
		if (open_connection(folder, true, err) == 0)
			return 0;
		if (!client_may_retry(err) && err->kind != ERR_RATE_LIMITED)
			break;
	}
	return -1;
}

static void serve(void *arg)
{
	struct served_folder *folder = arg;
	struct error err = { 0 };
	do
		serve_connection(folder);
	while (!folder->server.is_unwanted && reconnect(folder, &err) == 0);
	if (folder->server.is_unwanted)
		return;
	error_wrap(&err, "%s is served no more", folder->mount.source.text);
	report_error(&err);
	if (folder->destination.waiting)
		fiber_interrupt(folder->destination.waiting);
}

int served_folder_mount(struct served_folder *folder, const struct folder_destination *destination,
			struct error *err)
{
	folder->destination = *destination;
	if (open_connection(folder, false, err) < 0)
		return -1;
	return task_start(&folder->server, serve, folder, err);
}

/* The guest closes the connection once it has unmounted the folder. */
static void say_goodbye(void *arg)
{
	struct served_folder *folder = arg;
	struct error err;
	field_put_head(&folder->out, SHARE_GOODBYE, 0);
	if (send_output(folder, &err) < 0)
		return;
	struct websocket_message message;
	while (websocket_receive(folder->connection.socket, &message, NEVER, &err) == WS_MESSAGE)
		continue;
}

static void dismiss_guest(struct served_folder *folder)
{
	struct error err;
	scoped(task) farewell = { 0 };
	if (task_start(&farewell, say_goodbye, folder, &err) == 0)
		task_await(&farewell, deadline_in(GOODBYE_TIMEOUT));
}

void served_folder_free(struct served_folder *folder)
{
	if (!folder)
		return;
	task_clear(&folder->server);
	if (folder->connection.socket) {
		dismiss_guest(folder);
		close_connection(folder);
	}
	watch_free(folder->edits);
	share_session_free(folder->session);
	local_folder_close(folder->tree);
	free(folder);
}

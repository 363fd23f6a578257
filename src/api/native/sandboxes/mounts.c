/* Routes that mount a volume or a client's local folder in a sandbox. */
#include "control/volumes/mounts.h"

#include "api/native/files/file_views.h"
#include "api/native/query.h"
#include "api/native/route.h"
#include "api/native/sandboxes/operations.h"
#include "control/sandboxes/mounting.h"
#include "control/sessions/local_folders.h"
#include "http/tunnel.h"

static int change_mounts(struct request *request, struct error *err)
{
	struct operation operation = { 0 };
	if (request_read_body(request, &(char){ 0 }, err) < 0)
		return -1;
	if (sandboxes_change_mounts(request->services->sandboxes, &request->caller,
				    &request->idempotency, request->params[0],
				    (enum verb)request->route->argument, request->body, &operation,
				    err) < 0)
		return -1;
	return reply_accepted(request, &operation, NULL, err);
}

static int serve_folder(struct request *request, struct error *err)
{
	struct folder_request folder = { 0 };
	if (websocket_check_request(request->head, err) < 0 ||
	    request_read_query(request, &folder, err) < 0)
		return -1;
	scoped(guest_connection) connection = { 0 };
	if (local_folder_connect(request->services->sessions, &request->caller, request->params[0],
				 &folder, &connection, err) < 0)
		return -1;
	owned(websocket) socket = reply_with_websocket(request, err);
	if (socket)
		tunnel_run(socket, connection.stream, TUNNEL_SERVER);
	return 0;
}

// clang-format off
static const struct schema unmount_schema = { TYPE_STRICT_OBJECT, FIELDS(
	{ "mount", &mount_path_schema, "The path at which the volume is mounted.", REQUIRED },
) };

static const struct schema folder_query = { TYPE_OBJECT, FIELDS(
	{ "id", RANGE(1, NO_MAX), "A random number that names this mount.", REQUIRED,
	  INTO(folder_request, id) },
	{ "mount", &mount_path_schema, "An absolute path in the sandbox.", REQUIRED,
	  INTO(folder_request, path) },
	{ "read_only", BOOLEAN, "Whether the guest mounts it read-only. The client enforces that.",
	  INTO(folder_request, is_read_only) },
	{ "user", &guest_user_schema,
	  "The user whom its files seem to belong to. By default that is the template's.",
	  INTO(folder_request, owner) },
	{ "reconnect", BOOLEAN,
	  "Whether this continues an earlier connection. It then wakes no sandbox, and replaces no "
	  "other folder.", INTO(folder_request, reconnects) },
) };

static const struct route routes[] = {
	{ "POST", SANDBOX ":mount", KEY, change_mounts, VERB_MOUNT,
	  DOC("mountVolume", "Mount a volume in a sandbox"),
	  .details = "A sandbox that is not running gets the volume when it next runs.",
	  BODY(&mount_schema), STARTS_OPERATION },
	{ "POST", SANDBOX ":unmount", KEY, change_mounts, VERB_UNMOUNT,
	  DOC("unmountVolume", "Unmount a volume"),
	  .details = "Files that are still open there fail from then on.",
	  BODY(&unmount_schema), STARTS_OPERATION },
	{ "GET", SANDBOX "/folder", KEY, serve_folder, .served_at = AT_SANDBOX,
	  DOC("mountFolder", "Mount a folder that the client serves, by WebSocket"),
	  .details = "Binary messages carry the guest's requests and the client's replies, as "
	    "`src/wire/share_protocol.h` defines them. `airlock mount` is such a client.",
	  .query = &folder_query, REPLY(101, "The folder is mounted.") },
};
// clang-format on

const struct route_table mount_routes = { "Volumes", routes, COUNT(routes) };

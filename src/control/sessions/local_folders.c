#include "control/sessions/local_folders.h"

#include "control/volumes/mounts.h"
#include "wire/file_protocol.h"

/* A volume's id as a share is far smaller, so a client cannot take a volume's place. */
#define FOLDER_ID_MARK (1ULL << 63)

int local_folder_connect(struct sessions *sessions, const struct caller *caller,
			 const char *sandbox_id, const struct folder_request *request,
			 struct guest_connection *connection, struct error *err)
{
	scoped(sandbox) sandbox = { 0 };
	scoped(variant) variant = { 0 };
	if (check_mount_path(request->path, err) < 0 ||
	    caller_find_sandbox(sessions->db, caller, sandbox_id, &sandbox, err) < 0)
		return -1;
	if (sandboxes_find_variant(sessions->sandboxes, &sandbox, &variant, err) < 0)
		return -1;
	const struct guest_share share = {
		.id = (uint64_t)request->id | FOLDER_ID_MARK,
		.path = request->path,
		.is_read_only = request->is_read_only,
		.is_folder = true,
		.owner = request->owner ?: json_get_text(variant.config, "user"),
		.reconnects = request->reconnects,
	};
	struct grant grant = { .port = FILE_SERVICE_PORT, .never_wakes = request->reconnects };
	if (connections_authorise(sessions->connections, caller, sandbox_id, &grant, err) < 0)
		return -1;
	return guest_connection_open_folder(connection, sessions->connections, &grant, &share, err);
}

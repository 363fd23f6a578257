/* Routes for volumes, and their mounts in a sandbox. */
#include "control/volumes/volumes.h"

#include "api/e2b/handlers.h"
#include "api/e2b/views.h"
#include "control/volumes/tokens.h"

#define LISTED_MAX 10000 /* all that an organisation may have */

static json_t *volume_view(const struct volume *volume)
{
	return json_pack("{ss ss}", "volumeID", volume->id, "name", volume->name);
}

static int reply_with_token(struct e2b_call *call, int status, const char *id, struct error *err)
{
	struct volume volume;
	if (volumes_get(call->services->volumes, &call->caller, id, &volume, err) < 0)
		return -1;
	struct volume_token token = volume_token_of(call->services->secrets->master_key, volume.id,
						    call->caller.key_id);
	json_t *view = volume_view(&volume);
	json_object_set_new(view, "token", json_string(token.text));
	return e2b_reply(call, status, view);
}

int e2b_create_volume(struct e2b_call *call, struct error *err)
{
	struct volume_request request = { 0 };
	if (e2b_read_body(call, STRINGS("name"), err) < 0 ||
	    member_required(call->body, "name", err) < 0 ||
	    member_text(call->body, "name", &request.name, err) < 0)
		return -1;
	struct operation operation;
	if (volumes_create(call->services->volumes, &call->caller, &(struct idempotency){ 0 },
			   &request, &operation, err) < 0)
		return -1;
	return reply_with_token(call, 201, operation.sandbox_id, err);
}

int e2b_get_volume(struct e2b_call *call, struct error *err)
{
	return reply_with_token(call, 200, e2b_param(call, 0), err);
}

int e2b_list_volumes(struct e2b_call *call, struct error *err)
{
	scoped(records) found = { 0 };
	const struct page page = { .limit = LISTED_MAX };
	if (volumes_list(call->services->volumes, &call->caller, "", &page, &found, err) < 0)
		return -1;
	json_t *views = json_array();
	for (size_t i = 0; i < found.count; i++)
		json_array_append_new(views, volume_view((const struct volume *)found.items + i));
	return e2b_reply(call, 200, views);
}

int e2b_delete_volume(struct e2b_call *call, struct error *err)
{
	struct operation operation;
	if (volumes_delete(call->services->volumes, &call->caller, &(struct idempotency){ 0 },
			   e2b_param(call, 0), &operation, err) < 0)
		return -1;
	return e2b_reply(call, 204, NULL);
}

static json_t *read_mount(const json_t *given, struct error *err)
{
	const char *name = NULL, *path = NULL;
	if (!json_is_object(given)) {
		error_set(err, ERR_INVALID, "each of volumeMounts must be an object");
		return NULL;
	}
	if (e2b_check_members(given, STRINGS("name", "path"), err) < 0)
		return NULL;
	if (member_required(given, "name", err) < 0 || member_text(given, "name", &name, err) < 0)
		return NULL;
	if (member_required(given, "path", err) < 0 || member_text(given, "path", &path, err) < 0)
		return NULL;
	size_t length = strlen(path);
	while (length > 1 && path[length - 1] == '/')
		length--;
	return json_pack("{ss ss%}", "volume_id", name, "mount", path, length);
}

int e2b_read_mounts(const json_t *body, json_t **mounts, struct error *err)
{
	json_t *given = NULL;
	if (member_of_type(body, "volumeMounts", JSON_ARRAY, &given, err) < 0)
		return -1;
	*mounts = json_array();
	for (size_t i = 0; i < json_array_size(given); i++) {
		json_t *mount = read_mount(json_array_get(given, i), err);
		if (!mount)
			return -1;
		json_array_append_new(*mounts, mount);
	}
	return 0;
}

json_t *e2b_mounts_view(const struct sandbox *sandbox)
{
	json_t *views = json_array();
	for (size_t i = 0; i < json_array_size(sandbox->volume_mounts); i++) {
		const json_t *mount = json_array_get(sandbox->volume_mounts, i);
		json_array_append_new(views,
				      json_pack("{ss ss}", "name", json_get_text(mount, "name"),
						"path", json_get_text(mount, "mount")));
	}
	return views;
}

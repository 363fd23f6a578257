#include "cli/requests/remote_path.h"

#include <unistd.h>

#include "base/alloc.h"
#include "base/encoding.h"
#include "base/file.h"
#include "cli/requests/body.h"
#include "cli/requests/connect.h"
#include "http/url.h"

#define VOLUME_CALLS \
	STRINGS("files:stat", "files:list", "files:mkdir", "files:remove", "files:rename")

bool is_remote_path(const char *operand)
{
	size_t length = strcspn(operand, ":/");
	return length && operand[length] == ':';
}

bool is_volume_path(const char *operand)
{
	return operand[0] == '@' && is_remote_path(operand);
}

struct path volume_route(const char *id_or_name)
{
	scoped(buffer) encoded = { 0 };
	url_encode(id_or_name, &encoded);
	return path_of("/v1/volumes/%s", buffer_text(&encoded));
}

int remote_path_open(struct remote_path *remote, const char *operand, struct error *err)
{
	if (!is_remote_path(operand))
		return error_set(err, ERR_INVALID, "'%s' is neither SANDBOX:PATH nor @VOLUME:PATH",
				 operand);
	const char *colon = strchr(operand, ':');
	remote->path = colon[1] ? colon + 1 : ".";
	struct path name = path_of("%.*s", (int)(colon - operand), operand);
	if (is_volume_path(operand)) {
		remote->path = colon[1] ? colon + 1 : "/";
		remote->client = connect_to_server(err);
		remote->route = volume_route(name.text + 1);
	} else {
		remote->client = connect_to_sandbox(name.text, &remote->sandbox, err);
		remote->route = path_of("/v1/sandboxes/%s", remote->sandbox.text);
	}
	return remote->client ? 0 : -1;
}

void remote_path_clear(struct remote_path *remote)
{
	client_free(take(remote->client));
}

void set_path(json_t *body, const char *key, const char *path)
{
	scoped(buffer) encoded = { 0 };
	base64_encode(bytes_of_text(path), &encoded);
	json_object_set_new(body, path_of("%s_base64", key).text,
			    json_string(buffer_text(&encoded)));
}

int remote_call(const struct remote_path *remote, const char *route, json_t *body, json_t **reply,
		struct error *err)
{
	json_auto_t *owned_body = body;
	if (!remote->sandbox.text[0] && !text_among(route, VOLUME_CALLS))
		return error_set(err, ERR_INVALID, "this works only in a sandbox, not on a volume");
	struct path path = path_of("%s/%s", remote->route.text, route);
	set_path(owned_body, "path", remote->path);
	if (set_text(owned_body, "user", remote->user, err) < 0)
		return -1;
	struct client_request request = { "POST", path.text, owned_body,
					  .timeout = FILE_CALL_TIMEOUT };
	return client_call(remote->client, &request, reply, err);
}

void remote_target(const struct remote_path *remote, const char *kind, const char *path,
		   struct buffer *target)
{
	buffer_printf(target, "%s/files/%s?path=", remote->route.text, kind);
	url_encode(path, target);
	if (remote->user) {
		buffer_add_text(target, "&user=");
		url_encode(remote->user, target);
	}
}

int produce_standard_input(void *unused, const struct byte_sink *body, struct error *err)
{
	auto_free struct fd_source *input = xzalloc(sizeof(*input));
	input->fd = STDIN_FILENO;
	struct byte_source source = source_of_fd(input);
	return flow_copy(&source, body, err);
}

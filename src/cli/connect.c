#include "cli/connect.h"

#include <errno.h>

#include "base/file.h"
#include "command/flags.h"
#include "net/socket.h"
#include "server/data_dir.h"

#define IDS_LISTED 8 /* as many as an error has room for */

static int read_line_of(const char *name, struct buffer *line, struct error *err)
{
	const char *folder = own_variable("AIRLOCK_DATA_DIR");
	if (file_read(AT_FDCWD, path_of("%s/%s", folder ? folder : DEFAULT_DATA_DIR, name).text,
		      line, err) < 0)
		return -1;
	line->at[strcspn(buffer_text(line), "\r\n")] = 0;
	return 0;
}

bool url_is_local(const char *url)
{
	const char *rest = strstr(url, "://");
	struct endpoint endpoint;
	struct error err;
	return rest &&
	       endpoint_parse(path_of("%.*s", (int)strcspn(rest + 3, "/"), rest + 3).text, "80",
			      &endpoint, &err) == 0 &&
	       endpoint_is_loopback(&endpoint);
}

struct client *connect_to_server(struct error *err)
{
	/* The pairs are not mixed: one service's key must not be sent to the other's address. */
	bool ours = own_variable("AIRLOCK_URL") || own_variable("AIRLOCK_TOKEN");
	const char *url = own_variable(ours ? "AIRLOCK_URL" : "SPACE_API_URL");
	const char *key = own_variable(ours ? "AIRLOCK_TOKEN" : "SPACE_API_TOKEN");
	scoped(buffer) local_url = { 0 }, local_key = { 0 };
	if (!key && url && !url_is_local(url)) {
		error_set(err, ERR_UNAUTHORIZED, "set AIRLOCK_TOKEN to an API key for %s", url);
		return NULL;
	}
	if (!key && read_line_of(TOKEN_FILE, &local_key, err) < 0) {
		error_set(err, ERR_UNAUTHORIZED, "%s; %s", err->text,
			  err->errnum == ENOENT
				  ? "start a server with `sudo airlock serve`, or "
				    "set AIRLOCK_URL and AIRLOCK_TOKEN"
				  : "join its group, or set AIRLOCK_TOKEN to an API key");
		return NULL;
	}
	if (!url)
		url = read_line_of(URL_FILE, &local_url, err) == 0 ? buffer_text(&local_url)
								   : "http://" DEFAULT_LISTEN;
	return client_new(url, key ? key : buffer_text(&local_key), own_variable("AIRLOCK_CA_FILE"),
			  err);
}

int refuse_ambiguous(const char *name, const char *plural, const json_t *matches, struct error *err)
{
	size_t count = json_array_size(matches);
	scoped(buffer) ids = { 0 };
	for (size_t i = 0; i < lesser(count, IDS_LISTED); i++) {
		const char *id = json_get_text(json_array_get(matches, i), "id");
		buffer_printf(&ids, " %s", id ? id : "?");
	}
	if (count > IDS_LISTED)
		buffer_printf(&ids, " and %zu more", count - IDS_LISTED);
	return error_set(err, ERR_INVALID, "'%.60s' fits %zu %s; use an id:%s", name, count, plural,
			 buffer_text(&ids));
}

static bool abbreviates(const char *name, const char *id)
{
	size_t length = strlen(name);
	return length >= 5 && length <= strlen(id) &&
	       (text_after(id, name) || text_equal(id + strlen(id) - length, name));
}

int find_sandbox(struct client *client, const char *name, struct id *id, struct error *err)
{
	if (id_valid(name, "sbx_") && text_copy(id->text, name))
		return 0;
	json_auto_t *sandboxes = NULL;
	if (client_list(client, "/v1/sandboxes", &sandboxes, err) < 0)
		return -1;
	json_auto_t *matches = json_array();
	for (int exactly = 1; exactly >= 0 && !json_array_size(matches); exactly--) {
		for (size_t i = 0; i < json_array_size(sandboxes); i++) {
			json_t *sandbox = json_array_get(sandboxes, i);
			const char *its_id = json_get_text(sandbox, "id");
			if (id_valid(its_id, "sbx_") &&
			    (exactly ? text_equal(json_get_text(sandbox, "name"), name)
				     : abbreviates(name, its_id)))
				json_array_append(matches, sandbox);
		}
	}
	if (!json_array_size(matches))
		return error_set(err, ERR_NOT_FOUND, "no such sandbox: %s", name);
	if (json_array_size(matches) > 1)
		return refuse_ambiguous(name, "sandboxes", matches, err);
	text_copy(id->text, json_get_text(json_array_get(matches, 0), "id"));
	return 0;
}

struct client *connect_to_sandbox(const char *name, struct id *id, struct error *err)
{
	owned(client) client = connect_to_server(err);
	if (client && find_sandbox(client, name, id, err) == 0)
		return take(client);
	return NULL;
}

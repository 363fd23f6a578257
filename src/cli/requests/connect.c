#include "cli/requests/connect.h"

#include <errno.h>

#include "base/file.h"
#include "command/flags.h"
#include "net/socket.h"
#include "server/data_dir.h"

#define IDS_LISTED 8 /* as many as an error has room for */
#define ABBREVIATION_MIN 5

static int read_data_file(const char *name, struct buffer *line, struct error *err)
{
	const char *folder = own_variable("AIRLOCK_DATA_DIR");
	struct path path = path_of("%s/%s", folder ? folder : DEFAULT_DATA_DIR, name);
	if (file_read(AT_FDCWD, path.text, line, err) < 0)
		return -1;
	line->at[strcspn(buffer_text(line), "\r\n")] = 0;
	return 0;
}

static int read_local_key(struct buffer *key, struct error *err)
{
	if (read_data_file(TOKEN_FILE, key, err) == 0)
		return 0;
	const char *advice = "join its group, or set AIRLOCK_TOKEN to an API key";
	if (err->errnum == ENOENT)
		advice = "start a server with `sudo airlock serve`, or set AIRLOCK_URL and "
			 "AIRLOCK_TOKEN";
	return error_set(err, ERR_UNAUTHORIZED, "%s; %s", err->text, advice);
}

bool url_is_local(const char *url)
{
	const char *authority = text_after(strstr(url, "://"), "://");
	if (!authority)
		return false;
	struct path address = path_of("%.*s", (int)strcspn(authority, "/"), authority);
	struct endpoint endpoint;
	if (endpoint_parse(address.text, "80", &endpoint, &(struct error){ 0 }) < 0)
		return false;
	return endpoint_is_loopback(&endpoint);
}

struct client *connect_to_server(struct error *err)
{
	/* The pairs are not mixed: one service's key must not be sent to the other's address. */
	bool ours = own_variable("AIRLOCK_URL") || own_variable("AIRLOCK_TOKEN");
	const char *url = own_variable(ours ? "AIRLOCK_URL" : "SPACE_API_URL");
	const char *key = own_variable(ours ? "AIRLOCK_TOKEN" : "SPACE_API_TOKEN");
	if (!key && url && !url_is_local(url)) {
		error_set(err, ERR_UNAUTHORIZED, "set AIRLOCK_TOKEN to an API key for %s", url);
		return NULL;
	}

	scoped(buffer) local_url = { 0 }, local_key = { 0 };
	if (!key) {
		if (read_local_key(&local_key, err) < 0)
			return NULL;
		key = buffer_text(&local_key);
	}
	if (!url && read_data_file(URL_FILE, &local_url, err) == 0)
		url = buffer_text(&local_url);
	if (!url)
		url = "http://" DEFAULT_LISTEN;
	return client_new(url, key, own_variable("AIRLOCK_CA_FILE"), err);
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
	if (text_equal(id_digits(id).text, name)) /* as E2B's API shows it */
		return true;
	if (length < ABBREVIATION_MIN || length > strlen(id))
		return false;
	return text_after(id, name) || text_equal(id + strlen(id) - length, name);
}

/* The sandboxes that have the name, or if none has, those whose id it abbreviates. */
static json_t *select_matches(const json_t *sandboxes, const char *name)
{
	json_auto_t *by_name = json_array();
	json_auto_t *by_id = json_array();
	for (size_t i = 0; i < json_array_size(sandboxes); i++) {
		json_t *sandbox = json_array_get(sandboxes, i);
		const char *id = json_get_text(sandbox, "id");
		if (!id_valid(id, "sbx_"))
			continue;
		if (text_equal(json_get_text(sandbox, "name"), name))
			json_array_append(by_name, sandbox);
		if (abbreviates(name, id))
			json_array_append(by_id, sandbox);
	}
	return json_incref(json_array_size(by_name) ? by_name : by_id);
}

int find_sandbox(struct client *client, const char *name, struct id *id, struct error *err)
{
	if (id_valid(name, "sbx_") && text_copy(id->text, name))
		return 0;
	json_auto_t *sandboxes = NULL;
	if (client_list(client, "/v1/sandboxes", &sandboxes, err) < 0)
		return -1;
	json_auto_t *matches = select_matches(sandboxes, name);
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
	if (!client || find_sandbox(client, name, id, err) < 0)
		return NULL;
	return take(client);
}

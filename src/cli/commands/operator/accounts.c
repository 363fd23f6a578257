/* keys and orgs. These commands need an admin key. */
#include "base/file.h"
#include "cli/commands/commands.h"
#include "cli/requests/body.h"
#include "cli/requests/calls.h"
#include "cli/requests/connect.h"
#include "command/print.h"
#include "http/url.h"

#define ORGS "/admin/api/v1/orgs"

#define ORG_FLAG(org) FLAGS({ "org", 0, "SLUG", "Whose keys (default: default)", .text = &(org) })

/* `key_id` may be NULL. */
static struct path keys_route(const char *org, const char *key_id)
{
	scoped(buffer) route = { 0 };
	buffer_add_text(&route, ORGS "/");
	url_encode(org, &route);
	buffer_add_text(&route, key_id ? "/api-keys/" : "/api-keys");
	url_encode(key_id ? key_id : "", &route);
	return path_of("%s", buffer_text(&route));
}

int keys_create_main(char **argv)
{
	const char *org = "default";
	bool json = false, admin = false;
	struct scope_flags scope = { 0 };
	const struct flag own[] = {
		{ "admin", 0, NULL, "Let it manage every organisation's keys", .on = &admin },
		{ 0 },
	};
	const struct usage usage = {
		.synopsis = "keys create [FLAG...] NAME",
		.about = "Makes an API key and prints it. It cannot be shown again.",
		.tables = { ORG_FLAG(org), own, SCOPE_FLAGS(scope), JSON_FLAG(json) },
		.min_operands = 1,
		.max_operands = 1,
	};
	flags_parse(&usage, argv);
	struct error err;
	json_auto_t *body = json_pack("{sb}", "admin", admin);
	if (set_text(body, "name", argv[0], &err) < 0 || set_scope(body, &scope, &err) < 0)
		return fail(&err, 1);
	return call_and_print(&(struct client_request){ "POST", keys_route(org, NULL).text, body },
			      json, "secret");
}

int keys_ls_main(char **argv)
{
	const char *org = "default";
	bool json = false;
	const struct usage usage = {
		.synopsis = "keys ls [FLAG...]",
		.about = "Lists an organisation's API keys.",
		.tables = { ORG_FLAG(org), JSON_FLAG(json) },
	};
	flags_parse(&usage, argv);
	static const struct table_column columns[] = {
		{ "ID", "id" },
		{ "NAME", "name" },
		{ "ADMIN", "admin" },
		{ "PROJECT", "project" },
		{ "USER", "user" },
		{ "LAST USED", "last_used_at" },
		{ "REVOKED", "revoked_at" },
		{ 0 },
	};
	return list_and_print(keys_route(org, NULL).text, json, columns);
}

static int revoke_key(struct client *client, struct operand *key, struct error *err)
{
	const char *org = key->context;
	struct path route = keys_route(org, key->text);
	return client_delete(client, route.text, err);
}

int keys_revoke_main(char **argv)
{
	const char *org = "default";
	bool json = false;
	const struct usage usage = {
		.synopsis = "keys revoke [FLAG...] KEY_ID...",
		.about = "Revokes API keys, and the streams opened with them.",
		.tables = { ORG_FLAG(org), JSON_FLAG(json) },
		.min_operands = 1,
		.max_operands = UNLIMITED,
	};
	flags_parse(&usage, argv);
	return call_for_each(argv, revoke_key, org, json);
}

int orgs_create_main(char **argv)
{
	const char *name = NULL;
	bool json = false;
	const struct flag own[] = {
		{ "name", 0, "NAME", "A name to show (default: the slug)", .text = &name },
		{ 0 },
	};
	const struct usage usage = {
		.synopsis = "orgs create [FLAG...] SLUG",
		.about = "Makes an organisation, whose sandboxes no other can see.",
		.tables = { own, JSON_FLAG(json) },
		.min_operands = 1,
		.max_operands = 1,
	};
	flags_parse(&usage, argv);
	struct error err;
	json_auto_t *body = json_object();
	if (set_text(body, "slug", argv[0], &err) < 0 ||
	    set_text(body, "name", name ? name : argv[0], &err) < 0)
		return fail(&err, 1);
	return call_and_print(&(struct client_request){ "POST", ORGS, body }, json, "id");
}

int orgs_ls_main(char **argv)
{
	bool json = false;
	const struct usage usage = {
		.synopsis = "orgs ls [FLAG...]",
		.about = "Lists organisations.",
		.tables = { JSON_FLAG(json) },
	};
	flags_parse(&usage, argv);
	static const struct table_column columns[] = {
		{ "ID", "id" }, { "SLUG", "slug" }, { "NAME", "name" }, { "CREATED", "created_at" },
		{ 0 },
	};
	return list_and_print(ORGS, json, columns);
}

/* `setting` is NAME=NUMBER or NAME=none. */
static int set_limit(json_t *quota, const char *setting, struct error *err)
{
	const char *equals = strchrnul(setting, '=');
	const char *value = *equals ? equals + 1 : "";
	struct path key = path_of("max_%.*s", (int)(equals - setting), setting);
	uint64_t number = 0;
	bool is_none = text_equal(value, "none");
	bool is_number = text_to_u64(value, &number) && number <= INT32_MAX;
	if (!json_object_get(quota, key.text) || !(is_none || is_number))
		return error_set(err, ERR_INVALID,
				 "'%s' is not sandboxes, running, vcpu, memory_mib, volumes or "
				 "volume_mib, with "
				 "=NUMBER or =none",
				 setting);
	json_object_set_new(quota, key.text,
			    is_none ? json_null() : json_integer((json_int_t)number));
	return 0;
}

/* Returns the quota, after changing it if there are settings. */
static json_t *update_quota(struct client *client, const char *org, char **settings,
			    struct error *err)
{
	scoped(buffer) route = { 0 };
	buffer_add_text(&route, ORGS "/");
	url_encode(org, &route);
	buffer_add_text(&route, "/quota");
	json_auto_t *quota = NULL;
	if (client_get(client, buffer_text(&route), &quota, err) < 0)
		return NULL;
	if (!*settings)
		return json_incref(quota);

	json_object_del(quota, "used");
	for (; *settings; settings++)
		if (set_limit(quota, *settings, err) < 0)
			return NULL;
	struct client_request put = { "PUT", buffer_text(&route), quota };
	json_t *changed = NULL;
	if (client_call(client, &put, &changed, err) < 0)
		return NULL;
	return changed;
}

static void print_quota(const json_t *quota)
{
	static const char *const names[] = { "sandboxes",  "running", "vcpu",
					     "memory_mib", "volumes", "volume_mib" };
	static const struct table_column columns[] = {
		{ "NAME", "name" },
		{ "USED", "used" },
		{ "QUOTA", "limit" },
		{ 0 },
	};
	json_auto_t *rows = json_array();
	FOREACH(name, names) {
		json_t *used = json_object_get(json_object_get(quota, "used"), *name);
		json_t *limit = json_object_get(quota, path_of("max_%s", *name).text);
		json_array_append_new(rows, json_pack("{ss sO? sO?}", "name", *name, "used", used,
						      "limit", limit));
	}
	print_table(rows, columns);
}

int orgs_quota_main(char **argv)
{
	bool json = false;
	const struct usage usage = {
		.synopsis = "orgs quota [FLAG...] SLUG [NAME=NUMBER|none...]",
		.about = "Shows an organisation's quota, or changes it: sandboxes, running, vcpu, "
			 "memory_mib,\nvolumes, volume_mib.",
		.tables = { JSON_FLAG(json) },
		.min_operands = 1,
		.max_operands = 7,
	};
	flags_parse(&usage, argv);
	struct error err;
	owned(client) client = connect_to_server(&err);
	if (!client)
		return fail(&err, 1);
	json_auto_t *quota = update_quota(client, argv[0], argv + 1, &err);
	if (!quota)
		return fail(&err, 1);
	if (json)
		print_json(quota);
	else
		print_quota(quota);
	return 0;
}

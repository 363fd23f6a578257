/* keys and orgs. They need an admin key. */
#include "base/file.h"
#include "cli/body.h"
#include "cli/calls.h"
#include "cli/commands.h"
#include "cli/connect.h"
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
	return client_call(client, &(struct client_request){ "DELETE", route.text }, NULL, err);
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

static int set_limits(json_t *quota, char **settings, struct error *err)
{
	json_object_del(quota, "used");
	for (; *settings; settings++) {
		const char *joint = strchrnul(*settings, '='), *value = joint + (*joint == '=');
		struct path key = path_of("max_%.*s", (int)(joint - *settings), *settings);
		uint64_t number = 0;
		if (!json_object_get(quota, key.text) ||
		    (!text_equal(value, "none") &&
		     (!text_to_u64(value, &number) || number > INT32_MAX)))
			return error_set(err, ERR_INVALID,
					 "'%s' is not sandboxes, running, vcpu or memory_mib, with "
					 "=NUMBER or =none",
					 *settings);
		json_object_set_new(quota, key.text,
				    text_equal(value, "none") ? json_null()
							      : json_integer((json_int_t)number));
	}
	return 0;
}

static void print_quota(const json_t *quota)
{
	json_auto_t *rows = json_array();
	for (const char *const *name = STRINGS("sandboxes", "running", "vcpu", "memory_mib"); *name;
	     name++)
		json_array_append_new(
			rows,
			json_pack("{ss sO? sO?}", "name", *name, "used",
				  json_object_get(json_object_get(quota, "used"), *name), "most",
				  json_object_get(quota, path_of("max_%s", *name).text)));
	print_table(rows,
		    (const struct table_column[]){
			    { "NAME", "name" }, { "USED", "used" }, { "QUOTA", "most" }, { 0 } });
}

int orgs_quota_main(char **argv)
{
	bool json = false;
	const struct usage usage = {
		.synopsis = "orgs quota [FLAG...] SLUG [NAME=NUMBER|none...]",
		.about = "Shows an organisation's quota, or changes it: sandboxes, running, vcpu, "
			 "memory_mib.",
		.tables = { JSON_FLAG(json) },
		.min_operands = 1,
		.max_operands = 5,
	};
	flags_parse(&usage, argv);
	struct error err;
	scoped(buffer) route = { 0 };
	json_auto_t *quota = NULL, *changed = NULL;
	buffer_add_text(&route, ORGS "/");
	url_encode(argv[0], &route);
	buffer_add_text(&route, "/quota");
	owned(client) client = connect_to_server(&err);
	if (!client ||
	    client_call(client, &(struct client_request){ "GET", buffer_text(&route) }, &quota,
			&err) < 0 ||
	    (argv[1] &&
	     (set_limits(quota, argv + 1, &err) < 0 ||
	      client_call(client, &(struct client_request){ "PUT", buffer_text(&route), quota },
			  &changed, &err) < 0)))
		return fail(&err, 1);
	(json ? print_json : print_quota)(changed ? changed : quota);
	return 0;
}

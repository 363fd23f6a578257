/* volume create, ls, inspect, resize and rm. */
#include "cli/commands/commands.h"
#include "cli/requests/body.h"
#include "cli/requests/calls.h"
#include "cli/requests/connect.h"
#include "cli/requests/remote_path.h"
#include "http/url.h"

#define VOLUMES "/v1/volumes"
#define NO_SIZE UINT64_MAX

int volume_create_main(char **argv)
{
	struct scope_flags scope_flags = { 0 };
	uint64_t size_mib = NO_SIZE;
	bool json = false;
	const struct usage usage = {
		.synopsis = "volume create [FLAG...] NAME",
		.about = "Creates a volume: a folder that outlives sandboxes, and that they can "
			 "share.",
		.tables = { FLAGS({ "size", 0, "SIZE", "Its limit, such as 10G (default: none)",
				    .mib = &size_mib }),
			    SCOPE_FLAGS(scope_flags), JSON_FLAG(json) },
		.min_operands = 1,
		.max_operands = 1,
	};
	flags_parse(&usage, argv);
	struct error err;
	json_auto_t *body = json_pack("{s{}}", "scope");
	if (size_mib != NO_SIZE)
		json_object_set_new(body, "size_mib", json_integer((json_int_t)size_mib));
	if (set_text(body, "name", argv[0], &err) < 0 ||
	    set_scope(json_object_get(body, "scope"), &scope_flags, &err) < 0)
		return fail(&err, 1);
	json_auto_t *accepted = NULL;
	owned(client) client = connect_to_server(&err);
	if (!client || client_post(client, VOLUMES, body, &accepted, &err) < 0)
		return fail(&err, 1);
	if (!json) {
		print_line(argv[0]);
		return 0;
	}
	struct path route = volume_route(json_get_text(accepted, "volume_id") ?: "");
	return call_and_print(&(struct client_request){ "GET", route.text }, true, NULL);
}

static int list_volumes(struct client *client, json_t *volumes, struct error *err)
{
	json_auto_t *page = NULL;
	do {
		scoped(buffer) route = { 0 };
		buffer_add_text(&route, VOLUMES "?limit=1000&after=");
		url_encode(json_get_text(page, "next_after") ?: "", &route);
		json_decref(take(page));
		if (client_get(client, buffer_text(&route), &page, err) < 0)
			return -1;
		json_array_extend(volumes, json_object_get(page, "volumes"));
	} while (json_get_text(page, "next_after"));
	return 0;
}

static void print_volumes(json_t *volumes)
{
	static const struct table_column columns[] = {
		{ "NAME", "name" },
		{ "USED", "used_bytes", .is_size = true },
		{ "LIMIT", "limit" },
		{ "PROJECT", "scope", "project" },
		{ "USER", "scope", "user" },
		{ "ID", "id" },
		{ 0 },
	};
	for (size_t i = 0; i < json_array_size(volumes); i++) {
		json_t *volume = json_array_get(volumes, i);
		double limit = (double)json_get_int(volume, "size_mib") * MIB(1);
		if (limit > 0)
			json_object_set_new(volume, "limit", json_text(size_text_of(limit).text));
	}
	print_table(volumes, columns);
}

int volume_ls_main(char **argv)
{
	bool json = false;
	flags_parse(&(struct usage){ .synopsis = "volume ls [--json]",
				     .about = "Lists volumes.",
				     .tables = { JSON_FLAG(json) } },
		    argv);
	struct error err;
	json_auto_t *volumes = json_array();
	owned(client) client = connect_to_server(&err);
	if (!client || list_volumes(client, volumes, &err) < 0)
		return fail(&err, 1);
	if (json)
		print_json(volumes);
	else
		print_volumes(volumes);
	return 0;
}

int volume_inspect_main(char **argv)
{
	flags_parse(
		&(struct usage){ .synopsis = "volume inspect VOLUME",
				 .about = "Describes a volume and names its sandboxes, as JSON.",
				 .min_operands = 1,
				 .max_operands = 1 },
		argv);
	struct path route = volume_route(argv[0]);
	return call_and_print(&(struct client_request){ "GET", route.text }, true, NULL);
}

int volume_resize_main(char **argv)
{
	uint64_t size_mib = 0;
	bool is_unlimited = false, json = false;
	const struct usage usage = {
		.synopsis = "volume resize [FLAG...] VOLUME",
		.about = "Changes a volume's limit, also while it is in use.",
		.tables = { FLAGS({ "size", 0, "SIZE", "The new limit, such as 10G",
				    .mib = &size_mib },
				  { "unlimited", 0, NULL, "Remove the limit",
				    .on = &is_unlimited }),
			    JSON_FLAG(json) },
		.min_operands = 1,
		.max_operands = 1,
	};
	flags_parse(&usage, argv);
	if (is_unlimited == (size_mib > 0)) {
		struct error err;
		error_set(&err, ERR_INVALID, "give either --size or --unlimited");
		return fail(&err, 1);
	}
	json_auto_t *body = json_pack("{sI}", "size_mib", (json_int_t)size_mib);
	struct path route = volume_route(argv[0]);
	return call_and_print(&(struct client_request){ "PATCH", route.text, body }, json, NULL);
}

static int delete_volume(struct client *client, struct operand *volume, struct error *err)
{
	return client_delete(client, volume_route(volume->text).text, err);
}

int volume_rm_main(char **argv)
{
	return parse_and_call_for_each(
		"volume rm [--json] VOLUME...",
		"Deletes volumes that no sandbox has mounted, with their files.", delete_volume,
		argv);
}

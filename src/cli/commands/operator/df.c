/* df. */
#include <stdio.h>

#include "base/alloc.h"
#include "cli/commands/commands.h"
#include "cli/requests/connect.h"
#include "command/flags.h"
#include "command/print.h"

#define DIGEST_SHOWN 12

static const struct kind {
	const char *key, *title;
	const char *name_title; /* NULL if its items have no names */
	bool has_state;
} kinds[] = {
	{ "sandboxes", "Sandboxes", "NAME", true },
	{ "snapshots", "Snapshots", "LABEL" },
	{ "templates", "Templates", "NAME", true },
	{ "build_cache", "Build cache" },
	{ "spares", "Spares" },
	{ "other", "Other" },
};

static const struct table_column size_columns[] = {
	{ "SIZE", "size_bytes", .is_size = true },
	{ "EXCLUSIVE", "exclusive_bytes", .is_size = true },
	{ "SHARED", "shared_bytes", .is_size = true },
};

/* `columns` has `count` already, and zeroed room for the sizes and the end. */
static void print_with_sizes(const json_t *rows, struct table_column *columns, size_t count)
{
	memcpy(columns + count, size_columns, sizeof(size_columns));
	print_table(rows, columns);
}

static void print_kinds(const json_t *node)
{
	json_auto_t *rows = json_array();
	FOREACH(kind, kinds) {
		json_t *row = json_copy(json_object_get(node, kind->key));
		if (!row)
			continue;
		json_object_set_new(row, "title", json_string(kind->title));
		json_array_append_new(rows, row);
	}
	json_array_append_new(rows, json_pack("{ss sO?}", "title", "Total", "size_bytes",
					      json_object_get(node, "size_bytes")));
	struct table_column columns[6] = { { "TYPE", "title" }, { "COUNT", "count" } };
	print_with_sizes(rows, columns, 2);
}

static void print_file_systems(json_t *file_systems)
{
	static const struct table_column columns[] = {
		{ "FILE SYSTEM OF", "folder" },
		{ "TYPE", "type" },
		{ "SIZE", "size_bytes", .is_size = true },
		{ "USED", "used_bytes", .is_size = true },
		{ "COUNTED", "counted_bytes", .is_size = true },
		{ "NOT COUNTED", "rest_bytes", .is_size = true },
		{ "AVAILABLE", "available_bytes", .is_size = true },
		{ 0 },
	};
	for (size_t i = 0; i < json_array_size(file_systems); i++) {
		json_t *row = json_array_get(file_systems, i);
		int64_t rest = json_get_int(row, "used_bytes") - json_get_int(row, "counted_bytes");
		json_object_set_new(row, "rest_bytes", json_integer(greater(rest, 0)));
	}
	putchar('\n');
	print_table(file_systems, columns);
}

static int by_size_downward(const void *first, const void *second)
{
	const json_t *a = *(json_t *const *)first, *b = *(json_t *const *)second;
	static const char *const keys[] = { "exclusive_bytes", "size_bytes" };
	FOREACH(key, keys)
		if (json_get_int(a, *key) != json_get_int(b, *key))
			return json_get_int(a, *key) < json_get_int(b, *key) ? 1 : -1;
	return 0;
}

static json_t *largest_first(const json_t *items)
{
	size_t count = json_array_size(items);
	auto_free json_t **order = xzalloc(count * sizeof(json_t *));
	for (size_t i = 0; i < count; i++)
		order[i] = json_array_get(items, i);
	qsort(order, count, sizeof(json_t *), by_size_downward);
	json_t *sorted = json_array();
	for (size_t i = 0; i < count; i++)
		json_array_append(sorted, order[i]);
	return sorted;
}

static void shorten_digest(json_t *item)
{
	const char *id = json_get_text(item, "id");
	const char *hex = text_after(id, "sha256:");
	if (digest_valid(hex))
		json_object_set_new(item, "id", json_sprintf("sha256:%.*s", DIGEST_SHOWN, hex));
}

static bool has_several_organisations(const json_t *node)
{
	const char *first = NULL;
	FOREACH(kind, kinds) {
		const json_t *items = json_object_get(json_object_get(node, kind->key), "items");
		for (size_t i = 0; i < json_array_size(items); i++) {
			const char *org_id = json_get_text(json_array_get(items, i), "org_id");
			if (!first)
				first = org_id;
			else if (org_id && !text_equal(org_id, first))
				return true;
		}
	}
	return false;
}

static void print_items(const struct kind *kind, const json_t *items, bool with_organisation)
{
	json_auto_t *rows = largest_first(items);
	for (size_t i = 0; i < json_array_size(rows); i++)
		shorten_digest(json_array_get(rows, i));
	struct table_column columns[8] = { { "ID", "id" } };
	size_t count = 1;
	if (kind->name_title)
		columns[count++] = (struct table_column){ kind->name_title, "name" };
	if (kind->has_state)
		columns[count++] = (struct table_column){ "STATE", "state" };
	if (with_organisation)
		columns[count++] = (struct table_column){ "ORGANISATION", "org_id" };
	printf("\n%s:\n", kind->title);
	print_with_sizes(rows, columns, count);
}

static void print_node(const json_t *node)
{
	print_kinds(node);
	json_t *file_systems = json_object_get(node, "file_systems");
	if (file_systems)
		print_file_systems(file_systems);
	bool with_organisation = has_several_organisations(node);
	FOREACH(kind, kinds) {
		const json_t *items = json_object_get(json_object_get(node, kind->key), "items");
		if (json_array_size(items))
			print_items(kind, items, with_organisation);
	}
}

static void print_nodes(const json_t *nodes)
{
	for (size_t i = 0; i < json_array_size(nodes); i++) {
		const json_t *node = json_array_get(nodes, i);
		const char *id = json_get_text(node, "id");
		if (i)
			putchar('\n');
		if (id_valid(id, "node_"))
			printf("Node %s:\n", id);
		print_node(node);
	}
}

/* Returns the exit status. */
static int warn_of_gaps(const json_t *storage)
{
	const json_t *missing = json_object_get(storage, "missing_nodes");
	for (size_t i = 0; i < json_array_size(missing); i++)
		print_warning("node %s has given no figures",
			      json_string_value(json_array_get(missing, i)));
	int status = json_array_size(missing) > 0;
	const json_t *nodes = json_object_get(storage, "nodes");
	for (size_t i = 0; i < json_array_size(nodes); i++) {
		const json_t *node = json_array_get(nodes, i);
		if (json_get_bool(node, "complete"))
			continue;
		print_warning("node %s has too much to measure at once, and has left some out",
			      json_get_text(node, "id"));
		status = 1;
	}
	return status;
}

static int get_storage(struct client *client, bool with_items, json_t **storage, struct error *err)
{
	json_auto_t *system = NULL;
	if (client_get(client, "/v1/system", &system, err) < 0)
		return -1;
	bool is_admin = json_get_bool(json_object_get(system, "key"), "admin");
	struct path route = path_of("%s/v1/storage?items=%s", is_admin ? "/admin/api" : "",
				    with_items ? "true" : "false");
	return client_get(client, route.text, storage, err);
}

int df_main(char **argv)
{
	bool json = false, verbose = false;
	const struct usage usage = {
		.synopsis = "df [FLAG...]",
		.about = "Shows the disk space of sandboxes, snapshots, templates and the build "
			 "cache.\nEXCLUSIVE is what deleting them would free, and SHARED is what "
			 "others hold too.\nAn admin key sees every organisation, and the free "
			 "space.",
		.tables = { FLAGS({ "verbose", 'v', NULL, "Also list each of them",
				    .on = &verbose }),
			    JSON_FLAG(json) },
	};
	flags_parse(&usage, argv);
	struct error err;
	json_auto_t *storage = NULL;
	owned(client) client = connect_to_server(&err);
	if (!client || get_storage(client, verbose, &storage, &err) < 0)
		return fail(&err, 1);
	if (json)
		print_json(storage);
	else
		print_nodes(json_object_get(storage, "nodes"));
	fflush(stdout);
	return warn_of_gaps(storage);
}

/* Routes that describe, list, make, remove and rename files and folders. */
#include "api/native/files/file_call.h"
#include "api/native/files/file_views.h"
#include "api/native/route.h"
#include "api/native/schemas.h"
#include "base/encoding.h"

struct stat_body {
	const char *user;
	bool follows;
};

// clang-format off
static const struct schema stat_schema = { TYPE_OBJECT, FIELDS(
	PATH_FIELDS("path", "The file to describe."),
	{ "follow", BOOLEAN,
	  "Whether to describe what a symbolic link points to.", .preset = "false",
	  INTO(stat_body, follows) },
	USER_FIELD(stat_body),
) };
// clang-format on

static int stat_file(struct request *request, struct error *err)
{
	scoped(file_link) link = { 0 };
	struct stat_body body = { 0 };
	struct path path;
	struct file_info info;
	if (request_read_body(request, &body, err) < 0 ||
	    read_path(request->body, "path", &path, err) < 0 ||
	    file_call_open(request, body.user, &link, err) < 0 ||
	    guest_stat(&link, path.text, body.follows ? FOLLOW_LINK : 0, &info, err) < 0)
		return -1;
	return reply_json(request, 200, json_pack("{so}", "entry", file_view(&info)));
}

struct list_body {
	const char *user, *cursor, *contains;
	int64_t depth, limit;
};

// clang-format off
static const struct schema list_schema = { TYPE_OBJECT, FIELDS(
	PATH_FIELDS("path", "The folder to list."),
	{ "depth", &list_depth_schema,
	  "How many levels of folders to list. With `limit`, `cursor` or `contains` it must be 1.", .preset = "1", INTO(list_body, depth) },
	{ "limit", &list_limit_schema,
	  "The most entries on a page.",
	  INTO(list_body, limit) },
	{ "cursor", STRING, "The `next_cursor` of the page before.", INTO(list_body, cursor) },
	{ "contains", &name_part_schema,
	  "Lists only names that contain this text, in any ASCII case.",
	  INTO(list_body, contains) },
	USER_FIELD(list_body),
) };

static const struct schema entries_schema = { TYPE_VIEW, FIELDS(
	{ "entries", ARRAY_OF(&file_schema), "The entries, in the order of their names." },
	{ "next_cursor", STRING, "The `cursor` for the next page, or null on the last.", NULLABLE },
) };
// clang-format on

static void add_entry(void *entries, const struct file_info *info)
{
	json_array_append_new(entries, file_view(info));
}

/* A cursor is the last name of the page before, in base64. */
static int read_cursor(const char *cursor, struct path *after, struct error *err)
{
	scoped(buffer) name = { 0 };
	if (!base64_decode(bytes_of_text(cursor), &name) ||
	    !text_copy(after->text, buffer_text(&name)))
		return error_field(err, "cursor", "cursor must be the next_cursor of a list");
	return 0;
}

static json_t *cursor_view(const struct folder_page *page)
{
	scoped(buffer) cursor = { 0 };
	if (!page->has_more)
		return json_null();
	base64_encode(bytes_of_text(page->after.text), &cursor);
	return json_string(buffer_text(&cursor));
}

static int list_files(struct request *request, struct error *err)
{
	struct list_body body = { 0 };
	struct path path;
	if (request_read_body(request, &body, err) < 0 ||
	    read_path(request->body, "path", &path, err) < 0)
		return -1;
	struct folder_page page = { body.contains, body.limit ? body.limit : FILE_LIST_MAX };
	if (body.cursor && read_cursor(body.cursor, &page.after, err) < 0)
		return -1;
	bool is_paged = body.limit || body.cursor || body.contains;
	if (is_paged && body.depth != 1)
		return error_field(err, "depth", "depth must be 1 with limit, cursor or contains");

	scoped(file_link) link = { 0 };
	json_auto_t *entries = json_array();
	if (file_call_open(request, body.user, &link, err) < 0)
		return -1;
	if (is_paged && guest_list_page(&link, path.text, &page, add_entry, entries, err) < 0)
		return -1;
	if (!is_paged && guest_list(&link, path.text, body.depth, add_entry, entries, err) < 0)
		return -1;
	return reply_json(
		request, 200,
		json_pack("{sO so}", "entries", entries, "next_cursor", cursor_view(&page)));
}

struct name_change {
	const char *user;
	struct path path, new_path;
	bool makes_parents, is_recursive;
};

// clang-format off
static const struct schema mkdir_schema = { TYPE_OBJECT, FIELDS(
	PATH_FIELDS("path", "The folder to make."),
	{ "parents", BOOLEAN,
	  "Whether to make missing folders on the way.", .preset = "true",
	  INTO(name_change, makes_parents) },
	USER_FIELD(name_change),
) };

static const struct schema remove_schema = { TYPE_OBJECT, FIELDS(
	PATH_FIELDS("path", "The file or folder to remove."),
	{ "recursive", BOOLEAN,
	  "Whether to remove a folder with everything in it.", .preset = "false",
	  INTO(name_change, is_recursive) },
	USER_FIELD(name_change),
) };

static const struct schema rename_schema = { TYPE_OBJECT, FIELDS(
	PATH_FIELDS("old_path", "The file or folder to rename."),
	PATH_FIELDS("new_path", "Its new path."),
	USER_FIELD(name_change),
) };
// clang-format on

static int make_folder(struct file_link *link, void *context, struct error *err)
{
	const struct name_change *change = context;
	return guest_mkdir(link, change->path.text, change->makes_parents ? MAKE_PARENTS : 0, err);
}

static int mkdir_file(struct request *request, struct error *err)
{
	struct name_change change = { 0 };
	if (request_read_body(request, &change, err) < 0 ||
	    read_path(request->body, "path", &change.path, err) < 0 ||
	    file_call_change(request, change.user, RUNS_AGAIN, make_folder, &change, err) < 0)
		return -1;
	return reply_ok(request);
}

static int remove_path(struct file_link *link, void *context, struct error *err)
{
	const struct name_change *change = context;
	return guest_remove(link, change->path.text, change->is_recursive ? RECURSIVE : 0, err);
}

static int remove_file(struct request *request, struct error *err)
{
	struct name_change change = { 0 };
	if (request_read_body(request, &change, err) < 0 ||
	    read_path(request->body, "path", &change.path, err) < 0 ||
	    file_call_change(request, change.user, RUNS_AGAIN, remove_path, &change, err) < 0)
		return -1;
	return reply_ok(request);
}

static int rename_path(struct file_link *link, void *context, struct error *err)
{
	const struct name_change *change = context;
	return guest_rename(link, change->path.text, change->new_path.text, err);
}

static int rename_file(struct request *request, struct error *err)
{
	struct name_change change = { 0 };
	if (request_read_body(request, &change, err) < 0 ||
	    read_path(request->body, "old_path", &change.path, err) < 0 ||
	    read_path(request->body, "new_path", &change.new_path, err) < 0 ||
	    file_call_change(request, change.user, RUNS_ONCE, rename_path, &change, err) < 0)
		return -1;
	return reply_ok(request);
}

// clang-format off
static const struct route routes[] = {
	{ "POST", FILES ":stat", KEY, stat_file, .served_at = AT_SANDBOX,
	  DOC("statFile", "Describe a file"), BODY(&stat_schema),
	  REPLY(200, "The file's description.", VIEW({ "entry", &file_schema, "The file." }, )) },
	{ "POST", FILES ":list", KEY, list_files, .served_at = AT_SANDBOX,
	  DOC("listFiles", "List a folder"),
	  .details = "Without `limit`, a list of over 10000 entries is an error.",
	  BODY(&list_schema), REPLY(200, "The folder's entries.", &entries_schema) },
	{ "POST", FILES ":mkdir", KEY, mkdir_file, .served_at = AT_SANDBOX,
	  DOC("makeFolder", "Make a folder, unless it is there"), HEADERS(IDEMPOTENCY_KEY),
	  BODY(&mkdir_schema), REPLY(200, "The folder exists.", &ok_schema) },
	{ "POST", FILES ":remove", KEY, remove_file, .served_at = AT_SANDBOX,
	  DOC("removeFile", "Remove a file or folder, if it is there"), HEADERS(IDEMPOTENCY_KEY),
	  BODY(&remove_schema), REPLY(200, "It is gone.", &ok_schema) },
	{ "POST", FILES ":rename", KEY, rename_file, .served_at = AT_SANDBOX,
	  DOC("renameFile", "Rename a file or folder"), HEADERS(IDEMPOTENCY_KEY),
	  BODY(&rename_schema), REPLY(200, "It is renamed.", &ok_schema) },
};

static const struct route routes_of_volumes[] = {
	{ "POST", VOLUME_FILES ":stat", KEY, stat_file, .served_at = AT_VOLUME,
	  DOC("statVolumeFile", "In a volume: describe a file"), BODY(&stat_schema),
	  REPLY(200, "The file's description.", VIEW({ "entry", &file_schema, "The file." }, )) },
	{ "POST", VOLUME_FILES ":list", KEY, list_files, .served_at = AT_VOLUME,
	  DOC("listVolumeFiles", "In a volume: list a folder"),
	  .details = "Without `limit`, a list of over 10000 entries is an error.",
	  BODY(&list_schema), REPLY(200, "The folder's entries.", &entries_schema) },
	{ "POST", VOLUME_FILES ":mkdir", KEY, mkdir_file, .served_at = AT_VOLUME,
	  DOC("makeVolumeFolder", "In a volume: make a folder, unless it is there"), HEADERS(IDEMPOTENCY_KEY),
	  BODY(&mkdir_schema), REPLY(200, "The folder exists.", &ok_schema) },
	{ "POST", VOLUME_FILES ":remove", KEY, remove_file, .served_at = AT_VOLUME,
	  DOC("removeVolumeFile", "In a volume: remove a file or folder, if it is there"), HEADERS(IDEMPOTENCY_KEY),
	  BODY(&remove_schema), REPLY(200, "It is gone.", &ok_schema) },
	{ "POST", VOLUME_FILES ":rename", KEY, rename_file, .served_at = AT_VOLUME,
	  DOC("renameVolumeFile", "In a volume: rename a file or folder"), HEADERS(IDEMPOTENCY_KEY),
	  BODY(&rename_schema), REPLY(200, "It is renamed.", &ok_schema) },
};
// clang-format on

const struct route_table file_routes = { "Files", routes, COUNT(routes) };
const struct route_table volume_file_routes = { "Volumes", routes_of_volumes,
						COUNT(routes_of_volumes) };

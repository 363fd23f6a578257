/* SPACE's verbs for files. */
#include "api/native/file_call.h"
#include "api/native/file_views.h"
#include "api/native/handlers.h"
#include "base/alloc.h"
#include "base/encoding.h"

#define WRITE_MAX MIB(16)
#define BATCH_ENTRIES_MAX 256
#define BATCH_BYTES_MAX MIB(3)

static int read_option(const json_t *object, const char *key, enum file_option option,
		       unsigned *options, struct error *err)
{
	bool is_on = *options & option;
	int result = member_bool(object, key, &is_on, err);
	*options = is_on ? *options | option : *options & ~option;
	return result;
}

static int read_path(struct request *request, struct path *path, struct error *err)
{
	if (request_read_json(request, err) < 0)
		return -1;
	return member_path(request->body, "path", path, err);
}

int stat_file(struct request *request, struct error *err)
{
	scoped(file_link) link = { 0 };
	struct path path;
	struct file_info info;
	unsigned options = 0;
	if (read_path(request, &path, err) < 0 ||
	    read_option(request->body, "follow", FOLLOW_LINK, &options, err) < 0 ||
	    file_call_open_for_body(request, &link, err) < 0 ||
	    guest_stat(&link, path.text, options, &info, err) < 0)
		return -1;
	return reply_json(request, 200, json_pack("{so}", "entry", file_view(&info)));
}

static void add_entry(void *entries, const struct file_info *info)
{
	json_array_append_new(entries, file_view(info));
}

/* A cursor is the last name of the page before, in base64. */
static int read_cursor(const json_t *body, struct path *after, struct error *err)
{
	const char *cursor = "";
	scoped(buffer) name = { 0 };
	if (member_text(body, "cursor", &cursor, err) < 0)
		return -1;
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

static bool asks_for_page(const json_t *body)
{
	static const char *const keys[] = { "limit", "cursor", "contains" };
	FOREACH(key, keys) {
		const json_t *value = json_object_get(body, *key);
		if (value && !json_is_null(value))
			return true;
	}
	return false;
}

int list_files(struct request *request, struct error *err)
{
	scoped(file_link) link = { 0 };
	json_auto_t *entries = json_array();
	struct path path;
	struct folder_page page = { .limit = FILE_LIST_MAX };
	int64_t depth = 1;
	if (read_path(request, &path, err) < 0 ||
	    member_int(request->body, "depth", &depth, err) < 0 ||
	    member_int(request->body, "limit", &page.limit, err) < 0 ||
	    member_text(request->body, "contains", &page.contains, err) < 0 ||
	    read_cursor(request->body, &page.after, err) < 0)
		return -1;
	bool is_paged = asks_for_page(request->body);
	if (is_paged && depth != 1)
		return error_field(err, "depth", "depth must be 1 with limit, cursor or contains");
	if (file_call_open_for_body(request, &link, err) < 0)
		return -1;
	if (is_paged && guest_list_page(&link, path.text, &page, add_entry, entries, err) < 0)
		return -1;
	if (!is_paged && guest_list(&link, path.text, depth, add_entry, entries, err) < 0)
		return -1;
	return reply_json(
		request, 200,
		json_pack("{sO so}", "entries", entries, "next_cursor", cursor_view(&page)));
}

struct writes {
	struct write {
		char *path;
		struct buffer data;
		unsigned options;
	} items[BATCH_ENTRIES_MAX];
	size_t count, bytes;
};

static void writes_clear(struct writes *writes)
{
	for (size_t i = 0; i < writes->count; i++) {
		free(writes->items[i].path);
		buffer_clear(&writes->items[i].data);
	}
}

static int add_write(const json_t *body, const json_t *entry, struct writes *writes,
		     struct error *err)
{
	struct write *write = &writes->items[writes->count++];
	struct path path;
	const char *encoded;
	if (member_path(entry, "path", &path, err) < 0 ||
	    member_required(entry, "data_base64", err) < 0 ||
	    member_text(entry, "data_base64", &encoded, err) < 0 ||
	    read_option(entry, "append", APPEND, &write->options, err) < 0 ||
	    read_option(body, "parents", MAKE_PARENTS, &write->options, err) < 0)
		return -1;
	if (!base64_decode(bytes_of_text(encoded), &write->data))
		return error_field(err, "data_base64", "data_base64 is not base64");
	write->path = xstrdup(path.text);
	writes->bytes += write->data.len + strlen(path.text);
	return 0;
}

static int write_all(struct file_link *link, void *context, struct error *err)
{
	const struct writes *writes = context;
	for (size_t i = 0; i < writes->count; i++) {
		const struct write *write = &writes->items[i];
		struct bytes data = buffer_bytes(&write->data);
		struct byte_source source = source_of_bytes(&data);
		struct file_info info;
		if (guest_write(link, write->path, write->options, KEEP_MODE, &source, &info, err) <
		    0) {
			if (i)
				error_add_detail(err, "files_written", "%zu", i);
			return -1;
		}
	}
	return 0;
}

int write_file(struct request *request, struct error *err)
{
	scoped(writes) writes = { 0 };
	if (request_read_large_json(request, WRITE_MAX / 3 * 4 + KIB(64), err) < 0 ||
	    add_write(request->body, request->body, &writes, err) < 0)
		return -1;
	if (writes.items[0].data.len > WRITE_MAX)
		return error_field(err, "data_base64",
				   "that is over 16 MiB; PUT files/content takes any size");
	if (file_call_change(request, RUNS_ONCE, write_all, &writes, err) < 0)
		return -1;
	return reply_json(request, 200,
			  json_pack("{sI}", "bytes_written", (json_int_t)writes.items[0].data.len));
}

int write_files(struct request *request, struct error *err)
{
	scoped(writes) writes = { 0 };
	json_t *entries;
	if (request_read_large_json(request, 2 * BATCH_BYTES_MAX, err) < 0 ||
	    member_required(request->body, "entries", err) < 0 ||
	    member_of_type(request->body, "entries", JSON_ARRAY, &entries, err) < 0)
		return -1;
	if (json_array_size(entries) > BATCH_ENTRIES_MAX)
		return error_field(err, "entries", "entries may have %d items", BATCH_ENTRIES_MAX);
	for (size_t i = 0; i < json_array_size(entries); i++)
		if (add_write(request->body, json_array_get(entries, i), &writes, err) < 0)
			return error_wrap(err, "entry %zu", i);
	if (writes.bytes > BATCH_BYTES_MAX)
		return error_field(err, "entries", "entries may hold 3 MiB of data and paths");
	if (file_call_change(request, RUNS_ONCE, write_all, &writes, err) < 0)
		return -1;
	return reply_json(request, 200,
			  json_pack("{sI}", "files_written", (json_int_t)writes.count));
}

struct change_of_name {
	struct path path, new_path;
	unsigned options;
};

static int make_folder(struct file_link *link, void *context, struct error *err)
{
	const struct change_of_name *change = context;
	return guest_mkdir(link, change->path.text, change->options, err);
}

int mkdir_file(struct request *request, struct error *err)
{
	struct change_of_name change = { .options = MAKE_PARENTS };
	if (read_path(request, &change.path, err) < 0 ||
	    read_option(request->body, "parents", MAKE_PARENTS, &change.options, err) < 0)
		return -1;
	if (file_call_change(request, RUNS_AGAIN, make_folder, &change, err) < 0)
		return -1;
	return reply_ok(request);
}

static int remove_path(struct file_link *link, void *context, struct error *err)
{
	const struct change_of_name *change = context;
	return guest_remove(link, change->path.text, change->options, err);
}

int remove_file(struct request *request, struct error *err)
{
	struct change_of_name change = { 0 };
	if (read_path(request, &change.path, err) < 0 ||
	    read_option(request->body, "recursive", RECURSIVE, &change.options, err) < 0)
		return -1;
	if (file_call_change(request, RUNS_AGAIN, remove_path, &change, err) < 0)
		return -1;
	return reply_ok(request);
}

static int rename_path(struct file_link *link, void *context, struct error *err)
{
	const struct change_of_name *change = context;
	return guest_rename(link, change->path.text, change->new_path.text, err);
}

int rename_file(struct request *request, struct error *err)
{
	struct change_of_name change = { 0 };
	if (request_read_json(request, err) < 0 ||
	    member_path(request->body, "old_path", &change.path, err) < 0 ||
	    member_path(request->body, "new_path", &change.new_path, err) < 0)
		return -1;
	if (file_call_change(request, RUNS_ONCE, rename_path, &change, err) < 0)
		return -1;
	return reply_ok(request);
}

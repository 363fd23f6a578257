/* Routes that write files whose content comes in a JSON body. */
#include "api/native/files/file_call.h"
#include "api/native/files/file_views.h"
#include "api/native/route.h"
#include "base/alloc.h"
#include "base/encoding.h"

#define WRITE_MAX MIB(16)
#define BATCH_ENTRIES_MAX 256
#define BATCH_BYTES_MAX MIB(3)

struct write_body {
	const char *user;
	bool makes_parents;
	json_t *entries;
};

// clang-format off
#define ENTRY_FIELDS                                                    \
	PATH_FIELDS("path", "The file to write."),                      \
	{ "data_base64", BASE64, "The content, in base64.", REQUIRED }, \
	{ "append", BOOLEAN, "Whether to add to the file's end.", .preset = "false" }
#define SHARED_FIELDS                                                                           \
	{ "parents", BOOLEAN, "Whether to make missing folders on the way.", .preset = "false", \
	  INTO(write_body, makes_parents) },                                                    \
	USER_FIELD(write_body)

static const struct schema write_schema = { TYPE_OBJECT, FIELDS(ENTRY_FIELDS, SHARED_FIELDS, ) };

static const struct schema batch_schema = { TYPE_OBJECT, FIELDS(
	{ "entries", ARRAY_OF(OBJECT(ENTRY_FIELDS, ), LIMITS(0, BATCH_ENTRIES_MAX)),
	  "The files, with up to 3 MiB of content and paths in all.", REQUIRED,
	  INTO(write_body, entries) },
	SHARED_FIELDS,
) };
// clang-format on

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

static int add_write(const struct write_body *body, const json_t *entry, struct writes *writes,
		     struct error *err)
{
	struct write *write = &writes->items[writes->count++];
	write->options = (json_get_bool(entry, "append") ? APPEND : 0) |
			 (body->makes_parents ? MAKE_PARENTS : 0);
	struct path path;
	if (read_path(entry, "path", &path, err) < 0)
		return -1;
	const char *encoded = json_get_text(entry, "data_base64");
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

static int write_file(struct request *request, struct error *err)
{
	scoped(writes) writes = { 0 };
	struct write_body body = { 0 };
	if (request_read_large_body(request, WRITE_MAX / 3 * 4 + KIB(64), &body, err) < 0 ||
	    add_write(&body, request->body, &writes, err) < 0)
		return -1;
	if (writes.items[0].data.len > WRITE_MAX)
		return error_field(err, "data_base64",
				   "that is over 16 MiB; PUT files/content takes any size");
	if (file_call_change(request, body.user, RUNS_ONCE, write_all, &writes, err) < 0)
		return -1;
	return reply_json(request, 200,
			  json_pack("{sI}", "bytes_written", (json_int_t)writes.items[0].data.len));
}

static int write_files(struct request *request, struct error *err)
{
	scoped(writes) writes = { 0 };
	struct write_body body = { 0 };
	if (request_read_large_body(request, 2 * BATCH_BYTES_MAX, &body, err) < 0)
		return -1;
	for (size_t i = 0; i < json_array_size(body.entries); i++)
		if (add_write(&body, json_array_get(body.entries, i), &writes, err) < 0)
			return error_wrap(err, "entry %zu", i);
	if (writes.bytes > BATCH_BYTES_MAX)
		return error_field(err, "entries", "entries may hold 3 MiB of data and paths");
	if (file_call_change(request, body.user, RUNS_ONCE, write_all, &writes, err) < 0)
		return -1;
	return reply_json(request, 200,
			  json_pack("{sI}", "files_written", (json_int_t)writes.count));
}

// clang-format off
static const struct route routes[] = {
	{ "POST", FILES ":write", KEY, write_file, .served_at = AT_SANDBOX,
	  DOC("writeFile", "Write a file of up to 16 MiB, all or nothing"),
	  HEADERS(IDEMPOTENCY_KEY), BODY(&write_schema),
	  REPLY(200, "The file is written.", VIEW(
		{ "bytes_written", INTEGER, "The size of the content." }, )) },
	{ "POST", FILES ":write_batch", KEY, write_files, .served_at = AT_SANDBOX,
	  DOC("writeFiles", "Write several files in order, stopping at the first failure"),
	  HEADERS(IDEMPOTENCY_KEY), BODY(&batch_schema),
	  REPLY(200, "All files are written.", VIEW(
		{ "files_written", INTEGER, "The number of files." }, )) },
};
// clang-format on

const struct route_table file_write_routes = { "Files", routes, COUNT(routes) };

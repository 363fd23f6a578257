/* envd's /files: downloads and uploads. */
#include <strings.h>

#include "api/download.h"
#include "api/e2b/envd.h"
#include "api/e2b/handlers.h"
#include "archive/decompress.h"
#include "base/alloc.h"
#include "control/common/limits.h"
#include "http/multipart.h"
#include "http/url.h"

#define METADATA_FIELD "X-Metadata-"
#define METADATA_BYTES_MAX 3072 /* what fits beside an inode, with room to spare */
#define FILES_AT_ONCE 10000

static int check_path(const struct buffer *path, struct error *err)
{
	return check_length("path", buffer_text(path), 1, sizeof(struct path) - 1, err);
}

int envd_download(struct e2b_call *call, struct error *err)
{
	scoped(file_link) link = { 0 };
	scoped(buffer) path = { 0 };
	if (query_get(call->query, "path", &path, err) < 0 || check_path(&path, err) < 0 ||
	    envd_open_files(call, &link, err) < 0)
		return -1;
	return download_guest_file(call->http, call->request_id, &link, buffer_text(&path), err);
}

struct upload {
	struct file_link link;
	struct buffer path;
	struct strings attributes;
	json_t *written;
};

static void upload_clear(struct upload *upload)
{
	file_link_clear(&upload->link);
	buffer_clear(&upload->path);
	strings_clear(&upload->attributes);
	json_decref(upload->written);
}

static int read_metadata(const struct h1_head *head, struct strings *attributes, struct error *err)
{
	size_t bytes = 0;
	for (const struct h1_field *field = head->fields; field < head->fields + head->field_count;
	     field++) {
		if (strncasecmp(field->name, METADATA_FIELD, strlen(METADATA_FIELD)) != 0)
			continue;
		auto_free char *name = xstrdup(field->name + strlen(METADATA_FIELD));
		text_make_lower(name);
		strings_add(attributes, METADATA_PREFIX "%s=%s", name, field->value);
		bytes += strlen(attributes->items[attributes->count - 1]);
		if (!*name || strlen(name) > 246 || bytes > METADATA_BYTES_MAX)
			return error_set(err, ERR_INVALID,
					 "metadata may have %d bytes, and a name 1 to 246",
					 METADATA_BYTES_MAX);
	}
	return 0;
}

/* Older SDKs, which send no metadata, fail on any member beyond the first three. */
static int write_one(struct upload *upload, const struct buffer *path, struct byte_source data,
		     struct error *err)
{
	struct file_info info;
	if (json_array_size(upload->written) == FILES_AT_ONCE)
		return error_set(err, ERR_TOO_LARGE, "one request may have %d files",
				 FILES_AT_ONCE);
	if (check_path(path, err) < 0 ||
	    guest_write_marked(&upload->link, buffer_text(path), &upload->attributes, &data, &info,
			       err) < 0)
		return -1;
	return json_array_append_new(
		upload->written,
		json_pack("{so ss so so*}", "name", json_text(strrchr(info.path.text, '/') + 1),
			  "type", "file", "path", json_text(info.path.text), "metadata",
			  upload->attributes.count ? envd_metadata_view(&info) : NULL));
}

static int write_parts(struct upload *upload, const char *content_type, struct byte_source body,
		       struct error *err)
{
	scoped(multipart) form = { 0 };
	if (multipart_open(&form, content_type, body, err) < 0)
		return -1;
	int found;
	while ((found = multipart_next(&form, err)) > 0) {
		if (!text_equal(buffer_text(&form.name), "file"))
			continue;
		if (upload->path.len && json_array_size(upload->written))
			return error_set(err, ERR_INVALID,
					 "with a path in the query, send one file");
		const struct buffer *path = upload->path.len ? &upload->path : &form.file_name;
		if (write_one(upload, path, multipart_contents(&form), err) < 0)
			return -1;
	}
	return found;
}

int envd_upload(struct e2b_call *call, struct error *err)
{
	scoped(upload) upload = { .written = json_array() };
	const char *encoding = h1_get(call->head, "Content-Encoding");
	bool is_packed = h1_has_item(call->head, "Content-Encoding", "gzip");
	if (encoding && !is_packed && !text_equal(encoding, "identity"))
		return error_set(err, ERR_INVALID, "Content-Encoding may only be gzip");
	struct byte_source body = http_call_source(call->http);
	owned(decompressor) decompressor = is_packed ? decompressor_new(body) : NULL;
	body = is_packed ? decompressor_source(decompressor) : body;
	if (query_get(call->query, "path", &upload.path, err) < 0 ||
	    read_metadata(call->head, &upload.attributes, err) < 0 ||
	    envd_open_files(call, &upload.link, err) < 0)
		return -1;
	int result;
	if (h1_has_item(call->head, "Content-Type", "multipart/form-data"))
		result = write_parts(&upload, h1_get(call->head, "Content-Type"), body, err);
	else
		result = write_one(&upload, &upload.path, body, err);
	if (result < 0)
		return -1;
	return e2b_reply(call, 200, json_incref(upload.written));
}

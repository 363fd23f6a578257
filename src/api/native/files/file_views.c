#include "api/native/files/file_views.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "base/encoding.h"
#include "base/json.h"
#include "schema/tables.h"

// clang-format off
const struct schema path_base64_schema = { TYPE_TEXT, "PathBase64",
	"The exact bytes of a path, in base64. It wins over the text beside it.",
	.is_base64 = true };

const struct schema file_schema = { TYPE_VIEW, "FileInfo", "A file, folder or link in the guest.",
	FIELDS(
	PATH_VIEW_FIELDS("path", "Its absolute path."),
	PATH_VIEW_FIELDS("name", "The last part of its path."),
	{ "file_type", CHOICE("file", "directory", "symlink", "other"), "What it is." },
	{ "size_bytes", INTEGER, "Its size." },
	{ "mode", INTEGER, "Its permission bits." },
	{ "owner_uid", INTEGER, "The number of its user." },
	{ "owner_gid", INTEGER, "The number of its group." },
	{ "link_count", INTEGER, "The number of hard links to it." },
	{ "modified_at", TIME, "When its content last changed." },
	PATH_VIEW_FIELDS("symlink_target", "What a symbolic link points to.", NULLABLE),
) };

const struct schema change_kind_schema = { TYPE_TEXT, "ChangeKind", "What happened to a file.",
	.choices = STRINGS("created", "modified", "removed", "renamed", "chmod", "unknown") };
// clang-format on

static struct id encoded_key(const char *key)
{
	struct id name;
	text_print(name.text, "%s_base64", key);
	return name;
}

static int decode_path(const char *key, const char *encoded, struct path *path, struct error *err)
{
	scoped(buffer) raw = { 0 };
	struct id name = encoded_key(key);
	if (!base64_decode(bytes_of_text(encoded), &raw) || strlen(buffer_text(&raw)) != raw.len)
		return error_field(err, name.text, "%s must be base64, of a path without NUL",
				   name.text);
	text_copy(path->text, buffer_text(&raw));
	return check_length(key, buffer_text(&raw), 1, sizeof(path->text) - 1, err);
}

int read_path(const json_t *object, const char *key, struct path *path, struct error *err)
{
	const char *encoded = json_get_text(object, encoded_key(key).text);
	if (encoded)
		return decode_path(key, encoded, path, err);
	const char *text = json_get_text(object, key);
	if (member_required(object, key, err) < 0 || check_guest_path(key, text, err) < 0)
		return -1;
	text_copy(path->text, text);
	return check_length(key, text, 1, sizeof(path->text) - 1, err);
}

void json_set_path(json_t *object, const char *key, const char *path)
{
	auto_free char *plain = xstrdup(path);
	scoped(buffer) encoded = { 0 };
	text_make_utf8(plain);
	json_object_set_new(object, key, json_string(plain));
	if (text_equal(plain, path) &&
	    check_guest_path(key, *path ? path : NULL, &(struct error){ 0 }) == 0)
		return;
	base64_encode(bytes_of_text(path), &encoded);
	json_object_set_new(object, encoded_key(key).text, json_string(buffer_text(&encoded)));
}

json_t *file_view(const struct file_info *info)
{
	const char *type = S_ISREG(info->mode)   ? "file"
			   : S_ISDIR(info->mode) ? "directory"
			   : S_ISLNK(info->mode) ? "symlink"
						 : "other";
	const char *name = strrchr(info->path.text, '/') + 1;
	json_t *view = json_object();
	json_set_path(view, "path", info->path.text);
	json_set_path(view, "name", *name ? name : "/");
	// clang-format off
	json_object_update_new(view, json_pack("{ss sI sI sI sI sI ss sn}",
		"file_type", type,
		"size_bytes", (json_int_t)info->size,
		"mode", (json_int_t)(info->mode & 07777),
		"owner_uid", (json_int_t)info->uid,
		"owner_gid", (json_int_t)info->gid,
		"link_count", (json_int_t)info->links,
		"modified_at", timestamp_of((int64_t)(info->modified_ns / 1000000)).text,
		"symlink_target"));
	// clang-format on
	if (S_ISLNK(info->mode))
		json_set_path(view, "symlink_target", info->target.text);
	return view;
}

json_t *change_kinds_view(unsigned kinds)
{
	static const char *const names[] = { "created", "modified", "removed", "renamed", "chmod" };
	json_t *view = json_array();
	for (size_t bit = 0; bit < COUNT(names); bit++)
		if (kinds & 1U << bit)
			json_array_append_new(view, json_string(names[bit]));
	if (!json_array_size(view))
		json_array_append_new(view, json_string("unknown"));
	return view;
}

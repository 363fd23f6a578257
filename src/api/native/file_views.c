#include "api/native/file_views.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "base/encoding.h"
#include "base/json.h"
#include "control/common/limits.h"

static struct id encoded_key(const char *key)
{
	struct id name;
	text_print(name.text, "%s_base64", key);
	return name;
}

int member_path(const json_t *object, const char *key, struct path *path, struct error *err)
{
	struct id other = encoded_key(key);
	const char *text = NULL, *encoded = NULL;
	scoped(buffer) raw = { 0 };
	if (member_text(object, key, &text, err) < 0 ||
	    member_text(object, other.text, &encoded, err) < 0 ||
	    (!encoded &&
	     (member_required(object, key, err) < 0 || check_guest_path(key, text, err) < 0)))
		return -1;
	if (encoded &&
	    (!base64_decode(bytes_of_text(encoded), &raw) || strlen(buffer_text(&raw)) != raw.len))
		return error_field(err, other.text, "%s must be base64, of a path without NUL",
				   other.text);
	text = encoded ? buffer_text(&raw) : text;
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

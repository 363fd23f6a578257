/* envd's calls on the names of files. */
#include <errno.h>
#include <sys/stat.h>

#include "api/e2b/envd.h"
#include "api/e2b/handlers.h"
#include "base/alloc.h"
#include "control/common/limits.h"

#define NS_PER_MS 1000000

/* As Go prints a mode. */
static struct path permissions_of(uint32_t mode)
{
	struct path text = path_of("%srwxrwxrwx", S_ISDIR(mode) ? "d" : S_ISLNK(mode) ? "L" : "-");
	for (int bit = 0; bit < 9; bit++)
		if (!(mode & (0400 >> bit)))
			text.text[1 + bit] = '-';
	return text;
}

json_t *envd_metadata_view(const struct file_info *info)
{
	json_t *view = NULL;
	for (const char *attribute = info->attributes; *attribute;
	     attribute += strlen(attribute) + 1) {
		const char *pair = text_after(attribute, METADATA_PREFIX),
			   *equals = pair ? strchr(pair, '=') : NULL;
		if (!equals)
			continue;
		view = view ? view : json_object();
		json_object_setn_new(view, pair, (size_t)(equals - pair), json_text(equals + 1));
	}
	return view;
}

static json_t *name_or_number(const char *name, uint32_t id)
{
	return *name ? json_text(name) : json_sprintf("%u", id);
}

json_t *envd_entry_view(const struct file_info *info)
{
	bool is_link = S_ISLNK(info->mode);
	uint32_t mode = is_link && info->target_mode ? info->target_mode : info->mode;
	const char *name = strrchr(info->path.text, '/') + 1;
	// clang-format off
	return json_pack("{so so ss so si ss so so ss so* so* so*}",
		"name", json_text(*name ? name : "/"),
		"path", json_text(info->path.text),
		"type", S_ISDIR(mode) ? "FILE_TYPE_DIRECTORY" :
			S_ISLNK(mode) ? "FILE_TYPE_SYMLINK" : "FILE_TYPE_FILE",
		"size", json_sprintf("%lld", (long long)info->size),
		"mode", (int)(mode & 0777),
		"permissions", permissions_of(info->mode).text,
		"owner", name_or_number(info->owner, info->uid),
		"group", name_or_number(info->group, info->gid),
		"modifiedTime", timestamp_of((int64_t)(info->modified_ns / NS_PER_MS)).text,
		"symlinkTarget", is_link ? json_text(info->target.text) : NULL,
		"isSymlink", is_link ? json_true() : NULL,
		"metadata", envd_metadata_view(info));
	// clang-format on
}

int envd_read_path(const struct e2b_call *call, const char *key, const char **path,
		   struct error *err)
{
	*path = "";
	if (member_text(call->body, key, path, err) < 0)
		return -1;
	return check_length(key, *path, 0, sizeof(struct path) - 1, err);
}

static int reply_entry(struct e2b_call *call, struct file_link *link, const char *path,
		       struct error *err)
{
	struct file_info info;
	if (guest_stat(link, path, 0, &info, err) < 0)
		return -1;
	return e2b_reply(call, 200, json_pack("{so}", "entry", envd_entry_view(&info)));
}

static int open_for_path(struct e2b_call *call, struct file_link *link, const char **path,
			 struct error *err)
{
	if (envd_read_path(call, "path", path, err) < 0)
		return -1;
	return envd_open_files(call, link, err);
}

int envd_stat(struct e2b_call *call, struct error *err)
{
	scoped(file_link) link = { 0 };
	const char *path;
	if (open_for_path(call, &link, &path, err) < 0)
		return -1;
	if (reply_entry(call, &link, path, err) == 0)
		return 0;
	if (err->errnum == ENOTDIR)
		return error_as(err, ERR_NOT_FOUND);
	return -1;
}

int envd_make_dir(struct e2b_call *call, struct error *err)
{
	scoped(file_link) probe = { 0 }, link = { 0 }; /* a link is of no use after a failure */
	struct file_info info;
	const char *path;
	if (open_for_path(call, &probe, &path, err) < 0)
		return -1;
	if (guest_stat_folder(&probe, path, &info, err) == 0) {
		error_set(err, ERR_CONFLICT, "directory already exists: %.300s", path);
		err->errnum = EEXIST;
		return -1;
	}
	if (err->kind != ERR_NOT_FOUND)
		return -1;
	if (envd_open_files(call, &link, err) < 0 ||
	    guest_mkdir(&link, path, MAKE_PARENTS, err) < 0)
		return -1;
	return reply_entry(call, &link, path, err);
}

int envd_move(struct e2b_call *call, struct error *err)
{
	scoped(file_link) link = { 0 };
	const char *source, *target;
	if (envd_read_path(call, "source", &source, err) < 0 ||
	    envd_read_path(call, "destination", &target, err) < 0 ||
	    envd_open_files(call, &link, err) < 0 ||
	    guest_stat(&link, source, 0, &(struct file_info){ 0 }, err) < 0)
		return -1;
	size_t length = strlen(target);
	while (length && target[length - 1] == '/')
		length--;
	const char *slash = memrchr(target, '/', length);
	auto_free char *folder = xformat("%.*s", slash ? (int)(slash - target) : 0, target);
	if (*folder && guest_mkdir(&link, folder, MAKE_PARENTS, err) < 0)
		return -1;
	if (guest_rename(&link, source, target, err) < 0)
		return -1;
	return reply_entry(call, &link, target, err);
}

static void add_entry(void *entries, const struct file_info *info)
{
	json_array_append_new(entries, envd_entry_view(info));
}

int envd_list_dir(struct e2b_call *call, struct error *err)
{
	scoped(file_link) link = { 0 };
	json_auto_t *entries = json_array();
	const char *path;
	int64_t depth = 0;
	if (member_int(call->body, "depth", &depth, err) < 0 ||
	    open_for_path(call, &link, &path, err) < 0)
		return -1;
	depth = depth ? lesser(depth, INT32_MAX) : 1;
	if (guest_list(&link, path, depth, add_entry, entries, err) < 0)
		return -1;
	return e2b_reply(call, 200, json_pack("{sO}", "entries", entries));
}

int envd_remove(struct e2b_call *call, struct error *err)
{
	scoped(file_link) link = { 0 };
	const char *path;
	if (open_for_path(call, &link, &path, err) < 0)
		return -1;
	if (!*path) /* which would be the user's home */
		return error_set(err, ERR_INVALID, "path is empty");
	if (guest_remove(&link, path, RECURSIVE, err) < 0)
		return -1;
	return e2b_reply(call, 200, json_object());
}

/* Routes for the files of a volume. A volume's token opens them. */
#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "api/download.h"
#include "api/e2b/handlers.h"
#include "http/url.h"

/* What is made belongs to the user of E2B's templates, unless the request says otherwise. */
#define DEFAULT_OWNER 1000
#define DEFAULT_FILE_MODE 0666
#define DEFAULT_FOLDER_MODE 0777

struct content_call {
	struct e2b_call *call;
	struct buffer path;
	char owner[32];
	struct file_link link;
};

static void content_call_clear(struct content_call *content)
{
	file_link_clear(&content->link);
	buffer_clear(&content->path);
}

static int check_id(const char *name, int64_t id, struct error *err)
{
	if (id > UINT32_MAX - 1)
		return error_set(err, ERR_INVALID, "%s is too large", name);
	return 0;
}

static int check_access(const struct file_access *access, struct error *err)
{
	if (access->mode > ALLPERMS)
		return error_set(err, ERR_INVALID, "mode is too large");
	if (check_id("uid", access->uid, err) < 0)
		return -1;
	return check_id("gid", access->gid, err);
}

static int read_new_access(struct content_call *content, struct file_access *access,
			   struct error *err)
{
	const struct e2b_call *call = content->call;
	if (e2b_query_number(call, "uid", &access->uid, err) < 0 ||
	    e2b_query_number(call, "gid", &access->gid, err) < 0 ||
	    e2b_query_number(call, "mode", &access->mode, err) < 0)
		return -1;
	text_print(content->owner, "%" PRId64 ":%" PRId64, access->uid, access->gid);
	return check_access(access, err);
}

static bool is_forced(const struct e2b_call *call)
{
	scoped(buffer) value = { 0 };
	query_get(call->query, "force", &value, &(struct error){ 0 });
	return text_among_any_case(buffer_text(&value), STRINGS("true", "1"));
}

static int open_content(struct content_call *content, struct error *err)
{
	struct e2b_call *call = content->call;
	if (query_get(call->query, "path", &content->path, err) < 0)
		return -1;
	if (!content->path.len)
		return error_set(err, ERR_INVALID, "path is required");
	http_call_interrupt_on_hangup(call->http);
	return file_link_open_volume(&content->link, call->services->volumes, &call->caller,
				     e2b_param(call, 0), content->owner[0] ? content->owner : NULL,
				     err);
}

static const char *type_of(uint32_t mode)
{
	if (S_ISREG(mode))
		return "file";
	if (S_ISDIR(mode))
		return "directory";
	return S_ISLNK(mode) ? "symlink" : "unknown";
}

static json_t *time_view(uint64_t unix_ns)
{
	return json_string(timestamp_of((int64_t)(unix_ns / 1000000)).text);
}

static json_t *entry_view(const struct file_info *info)
{
	// clang-format off
	return json_pack("{so ss so sI si sI sI so so so so*}",
		"name", json_text(strrchr(info->path.text, '/') + 1),
		"type", type_of(info->mode),
		"path", json_text(info->path.text),
		"size", (json_int_t)info->size,
		"mode", (int)(info->mode & ALLPERMS),
		"uid", (json_int_t)info->uid,
		"gid", (json_int_t)info->gid,
		"atime", time_view(info->accessed_ns),
		"mtime", time_view(info->modified_ns),
		"ctime", time_view(info->changed_ns),
		"target", S_ISLNK(info->mode) ? json_text(info->target.text) : NULL);
	// clang-format on
}

static int reply_entry(struct content_call *content, int status, struct error *err)
{
	struct file_info info;
	if (guest_stat(&content->link, buffer_text(&content->path), 0, &info, err) < 0)
		return -1;
	return e2b_reply(content->call, status, entry_view(&info));
}

int e2b_stat_in_volume(struct e2b_call *call, struct error *err)
{
	scoped(content_call) content = { call };
	if (open_content(&content, err) < 0)
		return -1;
	return reply_entry(&content, 200, err);
}

static int read_member(const json_t *body, const char *name, int64_t *value, struct error *err)
{
	if (member_int(body, name, value, err) < 0)
		return -1;
	if (*value < 0 && json_is_integer(json_object_get(body, name)))
		return error_set(err, ERR_INVALID, "%s must not be negative", name);
	return 0;
}

int e2b_change_in_volume(struct e2b_call *call, struct error *err)
{
	struct file_access access = { KEEP_MODE, KEEP_OWNER, KEEP_OWNER };
	if (e2b_read_body(call, STRINGS("mode", "uid", "gid"), err) < 0 ||
	    read_member(call->body, "mode", &access.mode, err) < 0 ||
	    read_member(call->body, "uid", &access.uid, err) < 0 ||
	    read_member(call->body, "gid", &access.gid, err) < 0)
		return -1;
	scoped(content_call) content = { call };
	struct file_info info;
	if (check_access(&access, err) < 0 || open_content(&content, err) < 0)
		return -1;
	if (guest_set_access(&content.link, buffer_text(&content.path), &access, &info, err) < 0)
		return -1;
	return e2b_reply(call, 200, entry_view(&info));
}

int e2b_remove_from_volume(struct e2b_call *call, struct error *err)
{
	scoped(content_call) content = { call };
	if (open_content(&content, err) < 0)
		return -1;
	const char *path = buffer_text(&content.path);
	struct file_info info;
	if (guest_stat(&content.link, path, 0, &info, err) < 0 ||
	    guest_remove(&content.link, path, RECURSIVE, err) < 0)
		return -1;
	return e2b_reply(call, 204, NULL);
}

static void add_entry(void *entries, const struct file_info *info)
{
	json_array_append_new(entries, entry_view(info));
}

int e2b_list_in_volume(struct e2b_call *call, struct error *err)
{
	scoped(content_call) content = { call };
	int64_t depth = 1;
	if (e2b_query_number(call, "depth", &depth, err) < 0 || open_content(&content, err) < 0)
		return -1;
	json_auto_t *entries = json_array();
	if (guest_list(&content.link, buffer_text(&content.path), depth, add_entry, entries, err) <
	    0)
		return -1;
	return e2b_reply(call, 200, json_incref(entries));
}

int e2b_make_dir_in_volume(struct e2b_call *call, struct error *err)
{
	scoped(content_call) content = { call };
	struct file_access access = { DEFAULT_FOLDER_MODE, DEFAULT_OWNER, DEFAULT_OWNER };
	if (read_new_access(&content, &access, err) < 0 || open_content(&content, err) < 0)
		return -1;
	unsigned options = is_forced(call) ? MAKE_PARENTS : EXCLUSIVE;
	if (guest_mkdir_with_mode(&content.link, buffer_text(&content.path), options,
				  (int)access.mode, err) < 0)
		return -1;
	return reply_entry(&content, 201, err);
}

int e2b_download_from_volume(struct e2b_call *call, struct error *err)
{
	scoped(content_call) content = { call };
	if (open_content(&content, err) < 0)
		return -1;
	return download_guest_file(call->http, call->request_id, &content.link,
				   buffer_text(&content.path), err);
}

int e2b_upload_to_volume(struct e2b_call *call, struct error *err)
{
	scoped(content_call) content = { call };
	struct file_access access = { DEFAULT_FILE_MODE, DEFAULT_OWNER, DEFAULT_OWNER };
	if (read_new_access(&content, &access, err) < 0 || open_content(&content, err) < 0)
		return -1;
	struct byte_source body = http_call_source(call->http);
	unsigned options = is_forced(call) ? MAKE_PARENTS : EXCLUSIVE;
	struct file_info info;
	if (guest_write(&content.link, buffer_text(&content.path), options, (int)access.mode, &body,
			&info, err) < 0)
		return -1;
	return e2b_reply(call, 201, entry_view(&info));
}

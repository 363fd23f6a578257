#include "cli/copy/copy.h"

#include "archive/pack.h"
#include "cli/copy/filter.h"

void copy_clear(struct copy *copy)
{
	remote_path_clear(&copy->from);
	remote_path_clear(&copy->to);
	strings_clear(&copy->excludes);
	repository_guard_clear(&copy->guard);
}

static struct path parent_folder(const char *path)
{
	size_t length = strlen(path);
	while (length && path[length - 1] == '/')
		length--;
	while (length && path[length - 1] != '/')
		length--;
	if (!length)
		return path_of(".");
	return path_of("%.*s", (int)length, path);
}

int copy_choose_destination(struct copy *copy, const char *from, enum path_kind source,
			    const char *to, enum path_kind target, struct error *err)
{
	/* An earlier copy may have let a guest put the link there, so it is not followed. */
	if (target == IS_LINK)
		return error_set(err, ERR_INVALID,
				 "%s is a link: name what it points to, or end it with a slash",
				 to);
	if (target == IS_SPECIAL)
		return error_set(err, ERR_INVALID, "%s is neither a file nor a folder", to);
	if (target == IS_FILE && source == IS_FOLDER)
		return error_set(err, ERR_INVALID, "a folder cannot replace the file %s", to);
	if (target != IS_FOLDER && source != IS_FOLDER && to[strlen(to) - 1] == '/')
		return error_set(err, ERR_NOT_FOUND, "there is no folder %s", to);
	if (target == IS_FOLDER) {
		pack_name_of(from, copy->name);
		copy->folder = path_of("%s", to);
	} else {
		pack_name_of(to, copy->name);
		copy->folder = parent_folder(to);
	}
	return 0;
}

static enum path_kind kind_of_entry(const json_t *entry)
{
	const char *type = json_get_text(entry, "file_type");
	if (text_equal(type, "directory"))
		return IS_FOLDER;
	if (text_equal(type, "other"))
		return IS_SPECIAL;
	if (json_get_text(entry, "symlink_target"))
		return IS_LINK;
	return IS_FILE;
}

int copy_stat_remote(struct copy *copy, const struct remote_path *remote, bool follow,
		     enum path_kind *kind, struct error *err)
{
	json_auto_t *reply = NULL;
	*kind = ABSENT;
	if (remote_call(remote, "files:stat", json_pack("{sb}", "follow", follow), &reply, err) < 0)
		return -1;
	const json_t *entry = json_object_get(reply, "entry");
	const char *link = json_get_text(entry, "symlink_target");
	*kind = kind_of_entry(entry);
	copy->link = path_of("%s", link ? link : "");
	if (remote == &copy->from && *kind == IS_FILE)
		copy->progress.total = (uint64_t)json_get_int(entry, "size_bytes");
	return 0;
}

int copy_open_archive(struct copy *copy, struct client_response *response, struct error *err)
{
	scoped(buffer) route = { 0 };
	remote_target(&copy->from, "archive", copy->from.path, &route);
	if (copy->follow_link)
		buffer_add_text(&route, "&follow=true");
	struct client_request request = { "GET", buffer_text(&route) };
	return client_open(copy->from.client, &request, response, err);
}

int copy_relay_archive(struct copy *copy, const char *new_top, const struct byte_sink *to,
		       struct error *err)
{
	scoped(client_response) response = { 0 };
	if (copy_open_archive(copy, &response, err) < 0)
		return -1;
	char top[TAR_NAME_MAX];
	pack_name_of(copy->from.path, top);
	struct byte_source archive = progress_source(&copy->progress, client_body(&response));
	if (!new_top && !copy->excludes.count)
		return flow_copy(&archive, to, err);
	const struct tar_filter filter = { &copy->excludes, top, new_top ?: top };
	return tar_filter_copy(&filter, &archive, to, err);
}

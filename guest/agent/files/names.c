#include "agent/files/names.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "agent/files/entries.h"
#include "agent/files/records.h"
#include "base/alloc.h"
#include "base/temp_file.h"

int serve_stat(const char *path, struct bytes request, struct error *err)
{
	struct stat status;
	bool follows = field_get_u64(request, FF_FOLLOW);
	if (fstatat(AT_FDCWD, path, &status, follows ? 0 : AT_SYMLINK_NOFOLLOW) < 0)
		return error_sys(err, "stat");
	send_entry(path, &status, false);
	return 0;
}

struct listing {
	const char *after, *contains;
	uint64_t limit, count;
};

/* One entry more than the limit is sent, so that the daemon can tell that the list was cut. */
static int list(const char *path, uint64_t depth, struct listing *listing, struct error *err)
{
	scoped(strings) names = { 0 };
	if (folder_list(AT_FDCWD, path, &names, err) < 0)
		return -1;
	strings_sort(&names);
	for (size_t i = 0; i < names.count && listing->count <= listing->limit; i++) {
		if (!file_name_is_listed(names.items[i], listing->after, listing->contains))
			continue;
		auto_free char *inner =
			xformat("%s/%s", text_equal(path, "/") ? "" : path, names.items[i]);
		struct stat status;
		if (text_after(names.items[i], TEMP_FILE_PREFIX) || lstat(inner, &status) < 0)
			continue;
		send_entry(inner, &status, false);
		listing->count++;
		if (!S_ISDIR(status.st_mode) || depth <= 1)
			continue;
		if (list(inner, depth - 1, listing, err) == 0)
			continue;
		/* A folder below that is closed to the user, or has gone, is only left out. */
		if (err->errnum != EACCES && err->errnum != ENOENT)
			return -1;
	}
	return 0;
}

int serve_list(const char *path, struct bytes request, struct error *err)
{
	uint64_t limit = field_get_u64(request, FF_LIMIT);
	struct listing listing = {
		.after = field_get_text(request, FF_AFTER),
		.contains = field_get_text(request, FF_CONTAINS),
		.limit = limit ? limit : FILE_LIST_MAX,
	};
	return list(path, field_get_u64(request, FF_DEPTH), &listing, err);
}

static int make_folder(const char *path, struct error *err)
{
	struct stat status;
	if (mkdir(path, 0777) == 0)
		return 0;
	int errnum = errno;
	if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
		return 0;
	errno = errnum;
	return error_sys(err, "create %s", path);
}

int make_folders(const char *path, size_t length, struct error *err)
{
	for (size_t end = 1; end <= length; end++) {
		if (end < length && path[end] != '/')
			continue;
		if (make_folder(path_of("%.*s", (int)end, path).text, err) < 0)
			return -1;
	}
	return 0;
}

int serve_mkdir(const char *path, struct bytes request, struct error *err)
{
	if (field_get_u64(request, FF_PARENTS))
		return make_folders(path, strlen(path), err);
	return make_folder(path, err);
}

int serve_remove(const char *path, struct bytes request, struct error *err)
{
	/* These names are refused, as by rm(1): the folder would be emptied, and then stay. */
	if (text_among(strrchr(path, '/'), STRINGS("/", "/.", "/..")))
		return error_set(err, ERR_INVALID, "remove");
	if (field_get_u64(request, FF_RECURSIVE))
		return tree_remove(AT_FDCWD, path, err);
	if (remove(path) < 0 && errno != ENOENT)
		return error_sys(err, "remove");
	return 0;
}

int serve_rename(const char *path, struct bytes request, struct error *err)
{
	const char *target = field_get_text(request, FF_TARGET);
	if (rename(path, session_resolve(target ? target : "").text) < 0)
		return error_sys(err, "rename");
	return 0;
}

#include "agent/files/entries.h"

#include <stdlib.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "agent/commands/users.h"
#include "agent/files/records.h"
#include "agent/files/session.h"

static void put_attributes(struct buffer *fields, const char *path)
{
	char names[FILE_ATTRIBUTES_MAX], value[FILE_ATTRIBUTES_MAX];
	ssize_t length = listxattr(path, names, sizeof(names));
	for (const char *name = names; name < names + greater(length, 0);
	     name += strlen(name) + 1) {
		if (!text_after(name, "user."))
			continue;
		ssize_t size = getxattr(path, name, value, sizeof(value));
		if (size >= 0)
			field_put_text(fields, FF_ATTRIBUTE,
				       path_of("%s=%.*s", name, (int)size, value).text);
	}
}

static void put_resolved_target(struct buffer *fields, const char *path)
{
	struct path real;
	struct stat target;
	if (!realpath(path, real.text) || stat(real.text, &target) < 0)
		return;
	field_put_text(fields, FF_TARGET, real.text);
	field_put_u64(fields, FF_TARGET_MODE, target.st_mode);
}

static void put_details(struct buffer *fields, const char *path, const struct stat *status)
{
	if (S_ISLNK(status->st_mode))
		put_resolved_target(fields, path);
	field_put_text(fields, FF_OWNER, user_name_of(status->st_uid));
	field_put_text(fields, FF_GROUP, group_name_of(status->st_gid));
	put_attributes(fields, path);
}

static uint64_t nanoseconds_of(const struct timespec *time)
{
	return (uint64_t)greater(time->tv_sec, 0) * 1000000000 + (uint64_t)time->tv_nsec;
}

void put_entry(struct buffer *fields, const char *path, const struct stat *status)
{
	struct path target = { 0 };
	/* Details come first, because a reader takes the first of two targets. */
	if (session_is_detailed())
		put_details(fields, path, status);
	if (S_ISLNK(status->st_mode) && readlink(path, target.text, sizeof(target.text) - 1) > 0)
		field_put_text(fields, FF_TARGET, target.text);
	field_put_text(fields, FF_PATH, path);
	field_put_u64(fields, FF_MODE, status->st_mode);
	field_put_u64(fields, FF_SIZE, (uint64_t)status->st_size);
	field_put_u64(fields, FF_UID, status->st_uid);
	field_put_u64(fields, FF_GID, status->st_gid);
	field_put_u64(fields, FF_LINKS, status->st_nlink);
	field_put_u64(fields, FF_INODE, status->st_ino);
	field_put_u64(fields, FF_TIME_NS, nanoseconds_of(&status->st_mtim));
	field_put_u64(fields, FF_CHANGED_NS, nanoseconds_of(&status->st_ctim));
}

void send_entry(const char *path, const struct stat *status, bool size_unknown)
{
	scoped(buffer) fields = { 0 };
	put_entry(&fields, path, status);
	field_put_u64(&fields, FF_SIZE_UNKNOWN, size_unknown);
	record_send(FR_ENTRY, buffer_bytes(&fields));
}

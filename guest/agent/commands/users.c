#include "agent/commands/users.h"

#include <fcntl.h>
#include <grp.h>
#include <stdio.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"
#include "wire/user_spec.h"

static FILE *open_file(const char *path)
{
	return fopen(path, "re");
}

const struct passwd *user_find(const char *spec)
{
	return user_spec_resolve(spec, open_file);
}

static int join_groups(const struct passwd *user)
{
	gid_t groups[256] = { user->pw_gid };
	size_t count = 1;
	FILE *file = open_file("/etc/group");
	if (!file)
		return setgroups(count, groups);
	for (struct group *group = fgetgrent(file); group; group = fgetgrent(file))
		for (char **member = group->gr_mem; *member && count < COUNT(groups); member++)
			if (text_equal(*member, user->pw_name))
				groups[count++] = group->gr_gid;
	fclose(file);
	return setgroups(count, groups);
}

int user_become(const struct passwd *user)
{
	if (join_groups(user) < 0)
		return -1;
	if (setgid(user->pw_gid) < 0)
		return -1;
	if (setuid(user->pw_uid) < 0)
		return -1;
	if (chdir(user->pw_dir) == 0)
		return 0;
	return chdir("/");
}

struct known_name {
	bool is_set;
	uint32_t id;
	char *name;
};

/* /etc/passwd and /etc/group both begin their lines with NAME:PASSWORD:ID. The caller frees. */
static char *read_name_of(const char *path, uint32_t id)
{
	scoped(buffer) text = { 0 };
	struct error ignored;
	file_read(AT_FDCWD, path, &text, &ignored);
	for (char *rest = (char *)text.at; rest;) {
		char *line = strsep(&rest, "\n");
		const char *name = strsep(&line, ":");
		strsep(&line, ":");
		const char *id_text = strsep(&line, ":");
		uint32_t its_id;
		if (id_text && user_id_read(id_text, &its_id) && its_id == id)
			return xstrdup(name);
	}
	return NULL;
}

/* The last answer is kept, because most files of a listing have one owner. */
static const char *look_up(const char *path, uint32_t id, struct known_name *last)
{
	if (!last->is_set || last->id != id) {
		free(last->name);
		*last = (struct known_name){ true, id, read_name_of(path, id) };
	}
	return last->name;
}

const char *user_name_of(uid_t uid)
{
	static struct known_name last;
	return look_up("/etc/passwd", uid, &last);
}

const char *group_name_of(gid_t gid)
{
	static struct known_name last;
	return look_up("/etc/group", gid, &last);
}

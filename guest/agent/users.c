#include "agent/users.h"

#include <fcntl.h>
#include <grp.h>
#include <stdio.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"

static bool read_id(const char *text, uint32_t *id)
{
	uint64_t number = 0;
	bool numeric = text_to_u64(text, &number) && number < UINT32_MAX;
	*id = numeric ? (uint32_t)number : 0;
	return numeric;
}

static bool find_group(const char *name, gid_t *gid)
{
	if (read_id(name, gid))
		return true;
	FILE *file = fopen("/etc/group", "re");
	struct group *group = NULL;
	while (file && (group = fgetgrent(file)) && !text_equal(group->gr_name, name))
		continue;
	if (file)
		fclose(file);
	*gid = group ? group->gr_gid : 0;
	return group || text_equal(name, "root");
}

const struct passwd *user_find(const char *spec)
{
	static char name[257];
	static struct passwd nameless = { .pw_name = name, .pw_dir = "/" };
	text_copy(name, spec ? spec : "root");
	char *mark = strrchr(name, '?');
	if (mark && !mark[1]) {
		*mark = 0;
		auto_free char *wished = xstrdup(name);
		const struct passwd *found = strchr(wished, '?') ? NULL : user_find(wished);
		return found ? found : user_find(NULL);
	}
	char *group = name;
	strsep(&group, ":");
	bool numeric = read_id(name, &nameless.pw_uid);
	nameless.pw_gid = nameless.pw_uid;

	FILE *file = fopen("/etc/passwd", "re");
	struct passwd *user = NULL;
	while (file && (user = fgetpwent(file)))
		if (numeric ? user->pw_uid == nameless.pw_uid : text_equal(user->pw_name, name))
			break;
	if (file)
		fclose(file);
	if (!user && (numeric || text_equal(name, "root")))
		user = &nameless;
	return user && (!group || find_group(group, &user->pw_gid)) ? user : NULL;
}

int user_become(const struct passwd *user)
{
	gid_t groups[256] = { user->pw_gid };
	size_t count = 1;
	FILE *file = fopen("/etc/group", "re");
	for (struct group *group; file && (group = fgetgrent(file));)
		for (char **member = group->gr_mem; *member && count < COUNT(groups); member++)
			if (text_equal(*member, user->pw_name))
				groups[count++] = group->gr_gid;
	if (file)
		fclose(file);
	if (setgroups(count, groups) < 0 || setgid(user->pw_gid) < 0 || setuid(user->pw_uid) < 0)
		return -1;
	return chdir(user->pw_dir) < 0 ? chdir("/") : 0;
}

struct known_name {
	bool is_set;
	uint32_t id;
	char *name;
};

/* Both files begin their lines with NAME:PASSWORD:ID. Most files of a listing have one owner. */
static const char *look_up(const char *path, uint32_t id, struct known_name *last)
{
	if (last->is_set && last->id == id)
		return last->name;
	free(last->name);
	*last = (struct known_name){ true, id };
	scoped(buffer) text = { 0 };
	file_read(AT_FDCWD, path, &text, &(struct error){ 0 });
	for (char *rest = (char *)text.at, *line; !last->name && (line = strsep(&rest, "\n"));) {
		const char *name = strsep(&line, ":");
		uint32_t its_id;
		if (strsep(&line, ":") && line && read_id(strsep(&line, ":"), &its_id) &&
		    its_id == id)
			last->name = xstrdup(name);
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

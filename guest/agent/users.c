#include "agent/users.h"

#include <fcntl.h>
#include <grp.h>
#include <stdio.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"
#include "wire/agent_protocol.h"

#define SPEC_SIZE 257

static bool read_id(const char *text, uint32_t *id)
{
	uint64_t number = 0;
	bool numeric = text_to_u64(text, &number) && number < UINT32_MAX;
	*id = numeric ? (uint32_t)number : 0;
	return numeric;
}

/* An image need not have /etc/passwd or /etc/group, so a NULL file reads as empty. */
static void close_if_open(FILE *file)
{
	if (file)
		fclose(file);
}

static struct group *next_group(FILE *file)
{
	return file ? fgetgrent(file) : NULL;
}

static struct passwd *next_user(FILE *file)
{
	return file ? fgetpwent(file) : NULL;
}

static bool find_group(const char *name, gid_t *gid)
{
	if (read_id(name, gid))
		return true;
	FILE *file = fopen("/etc/group", "re");
	struct group *group = next_group(file);
	while (group && !text_equal(group->gr_name, name))
		group = next_group(file);
	close_if_open(file);
	*gid = group ? group->gr_gid : 0;
	return group || text_equal(name, "root");
}

/* A number, and root, need no entry in /etc/passwd. The result may point to `name`. */
static struct passwd *find_user(char *name)
{
	uid_t uid;
	bool is_number = read_id(name, &uid);
	FILE *file = fopen("/etc/passwd", "re");
	struct passwd *user = next_user(file);
	for (; user; user = next_user(file)) {
		if (is_number && user->pw_uid == uid)
			break;
		if (!is_number && text_equal(user->pw_name, name))
			break;
	}
	close_if_open(file);
	if (user)
		return user;
	if (!is_number && !text_equal(name, "root"))
		return NULL;
	static struct passwd unlisted;
	unlisted = (struct passwd){ .pw_name = name, .pw_uid = uid, .pw_gid = uid, .pw_dir = "/" };
	return &unlisted;
}

static const struct passwd *find_user_and_group(const char *spec)
{
	static char name[SPEC_SIZE];
	text_copy(name, spec);
	char *group = name;
	strsep(&group, ":");
	struct passwd *user = find_user(name);
	if (!user)
		return NULL;
	if (group && !find_group(group, &user->pw_gid))
		return NULL;
	return user;
}

const struct passwd *user_find(const char *spec)
{
	char wanted[SPEC_SIZE];
	text_copy(wanted, spec ? spec : "root");
	char *mark = strrchr(wanted, OR_ELSE_ROOT[0]);
	if (!text_equal(mark, OR_ELSE_ROOT))
		return find_user_and_group(wanted);

	*mark = 0;
	const struct passwd *user = NULL;
	if (!strchr(wanted, OR_ELSE_ROOT[0]))
		user = find_user_and_group(wanted);
	if (user)
		return user;
	return find_user_and_group("root");
}

static int join_groups(const struct passwd *user)
{
	gid_t groups[256] = { user->pw_gid };
	size_t count = 1;
	FILE *file = fopen("/etc/group", "re");
	for (struct group *group = next_group(file); group; group = next_group(file))
		for (char **member = group->gr_mem; *member && count < COUNT(groups); member++)
			if (text_equal(*member, user->pw_name))
				groups[count++] = group->gr_gid;
	close_if_open(file);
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
		if (id_text && read_id(id_text, &its_id) && its_id == id)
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

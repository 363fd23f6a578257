#include "wire/user_spec.h"

#include <grp.h>

#include "base/text.h"
#include "wire/agent_protocol.h"

#define SPEC_SIZE 257

bool user_id_read(const char *text, uint32_t *id)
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

static bool find_group(const char *name, file_opener *open_file, gid_t *gid)
{
	if (user_id_read(name, gid))
		return true;
	FILE *file = open_file("/etc/group");
	struct group *group = next_group(file);
	while (group && !text_equal(group->gr_name, name))
		group = next_group(file);
	close_if_open(file);
	*gid = group ? group->gr_gid : 0;
	return group || text_equal(name, "root");
}

/* A number, and root, need no entry in /etc/passwd. The result may point to `name`. */
static struct passwd *find_user(char *name, file_opener *open_file)
{
	uid_t uid;
	bool is_number = user_id_read(name, &uid);
	FILE *file = open_file("/etc/passwd");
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

static const struct passwd *find_user_and_group(const char *spec, file_opener *open_file)
{
	static char name[SPEC_SIZE];
	text_copy(name, spec);
	char *group = name;
	strsep(&group, ":");
	struct passwd *user = find_user(name, open_file);
	if (!user)
		return NULL;
	if (group && !find_group(group, open_file, &user->pw_gid))
		return NULL;
	return user;
}

const struct passwd *user_spec_resolve(const char *spec, file_opener *open_file)
{
	char wanted[SPEC_SIZE];
	text_copy(wanted, spec ? spec : "root");
	char *mark = strrchr(wanted, OR_ELSE_ROOT[0]);
	if (!text_equal(mark, OR_ELSE_ROOT))
		return find_user_and_group(wanted, open_file);

	*mark = 0;
	const struct passwd *user = NULL;
	if (!strchr(wanted, OR_ELSE_ROOT[0]))
		user = find_user_and_group(wanted, open_file);
	if (user)
		return user;
	return find_user_and_group("root", open_file);
}

#include "image/questions.h"

#include "image/paths.h"
#include "wire/user_spec.h"

#define ACCOUNTS_MAX MIB(16)

int answer_type(const char *path, struct imager_answer *answer, struct error *err)
{
	const struct name *name = path_resolve(path, err);
	if (!name)
		return err->kind == ERR_NOT_FOUND ? 0 : -1;
	*answer = (struct imager_answer){ .is_found = true, .type = name->type };
	return 0;
}

/* The file lasts until the next call. */
static FILE *open_in_image(const char *path)
{
	static struct buffer contents;
	struct error ignored;
	const struct name *name = path_resolve(path, &ignored);
	if (!name || !S_ISREG(name->type))
		return NULL;
	buffer_clear(&contents);
	if (ext4_read(name->inode, ACCOUNTS_MAX, &contents, &ignored) < 0 || !contents.len)
		return NULL;
	return fmemopen(contents.at, contents.len, "r");
}

void answer_owner(const char *spec, struct imager_answer *answer)
{
	const struct passwd *user = user_spec_resolve(spec, open_in_image);
	if (user)
		*answer = (struct imager_answer){ true, .uid = user->pw_uid, .gid = user->pw_gid };
}

#include "agent/files/session.h"

#include <errno.h>
#include <linux/securebits.h>
#include <sys/prctl.h>

#include "agent/commands/users.h"
#include "wire/fields.h"
#include "wire/file_protocol.h"

static struct {
	bool is_privileged, is_detailed;
	struct path home;
} session;

int session_begin(struct bytes request)
{
	session.is_privileged = field_get_u64(request, FF_PRIVILEGED);
	session.is_detailed = field_get_u64(request, FF_DETAILED);
	const struct passwd *user = user_find(field_get_text(request, FF_USER));
	if (!user) {
		errno = ENOENT;
		return -1;
	}
	if (session.is_privileged && prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP) < 0)
		return -1;
	bool has_home = file_exists(AT_FDCWD, user->pw_dir);
	session.home = path_of("%s", has_home ? user->pw_dir : "/");

	/* There is one tracker for the whole guest, and it is root's. */
	uint64_t verb = field_get_u64(request, FF_VERB);
	if (verb == FILE_TRACK || verb == FILE_UNTRACK || verb == FILE_CHANGES)
		return 0;
	return user_become(user);
}

bool session_is_privileged(void)
{
	return session.is_privileged;
}

bool session_is_detailed(void)
{
	return session.is_detailed;
}

static struct path make_absolute(const char *path)
{
	if (path[0] == '/')
		return path_of("%s", path);
	if (text_equal(path, "~") || text_after(path, "~/"))
		path += 1 + strspn(path + 1, "/");
	if (text_equal(session.home.text, "/"))
		return path_of("/%s", path);
	return path_of("%s/%s", session.home.text, path);
}

struct path session_resolve(const char *path)
{
	struct path whole = make_absolute(path);
	size_t length = strlen(whole.text);
	while (length > 1 && whole.text[length - 1] == '/')
		whole.text[--length] = 0;
	return whole;
}

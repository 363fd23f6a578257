#include "agent/files/service.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/securebits.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "agent/files/verbs.h"
#include "agent/users.h"

#define PIPE_SIZE MIB(2)

static verb_handler *const handlers[] = {
	[FILE_STAT] = serve_stat,       [FILE_LIST] = serve_list,   [FILE_READ] = serve_read,
	[FILE_WRITE] = serve_write,     [FILE_MKDIR] = serve_mkdir, [FILE_REMOVE] = serve_remove,
	[FILE_RENAME] = serve_rename,   [FILE_PACK] = serve_pack,   [FILE_UNPACK] = serve_unpack,
	[FILE_WATCH] = serve_watch,     [FILE_TRACK] = serve_track, [FILE_UNTRACK] = serve_untrack,
	[FILE_CHANGES] = serve_changes,
};

struct service service;
static struct path home;

struct path path_resolve(const char *path)
{
	if (text_equal(path, "~") || text_after(path, "~/"))
		path += 1 + strspn(path + 1, "/");
	struct path whole =
		path[0] == '/'
			? path_of("%s", path)
			: path_of("%s/%s", text_equal(home.text, "/") ? "" : home.text, path);
	for (size_t length = strlen(whole.text); length > 1 && whole.text[length - 1] == '/';)
		whole.text[--length] = 0;
	return whole;
}

/* The copy lives as long as its descriptor, which is as long as we do. */
static int enter_bare_root(struct error *err)
{
	int root = open_tree(AT_FDCWD, "/", OPEN_TREE_CLONE);
	if (root < 0 || fchdir(root) < 0 || chroot(".") < 0)
		return error_sys(err, "enter the root");
	return 0;
}

/* There is one tracker for the whole guest, and it is root's. */
static int take_identity(struct bytes request)
{
	uint64_t verb = field_get_u64(request, FF_VERB);
	const struct passwd *user = user_find(field_get_text(request, FF_USER));
	service = (struct service){ field_get_u64(request, FF_PRIVILEGED),
				    field_get_u64(request, FF_DETAILED) };
	errno = ENOENT;
	if (!user ||
	    (service.is_privileged && prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP) < 0))
		return -1;
	home = path_of("%s", file_exists(AT_FDCWD, user->pw_dir) ? user->pw_dir : "/");
	if (verb == FILE_TRACK || verb == FILE_UNTRACK || verb == FILE_CHANGES)
		return 0;
	return user_become(user);
}

static int serve(struct bytes request, struct error *err)
{
	uint64_t verb = field_get_u64(request, FF_VERB);
	const char *path = field_get_text(request, FF_PATH);
	struct path whole = path_resolve(path ? path : "");
	errno = whole.text[0] ? ENOSYS : ENAMETOOLONG;
	if (verb >= COUNT(handlers) || !handlers[verb] || !whole.text[0])
		return error_sys(err, "serve");
	return handlers[verb](whole.text, request, err);
}

static _Noreturn void give_up(const struct error *why, bool bad_user)
{
	scoped(buffer) fields = { 0 };
	field_put_u64(&fields, FF_ERRNO,
		      (uint64_t)(why->errnum                 ? why->errnum
				 : why->kind == ERR_CONFLICT ? EBUSY
							     : EINVAL));
	field_put_u64(&fields, FF_BAD_USER, bad_user);
	field_put_text(&fields, FF_WHAT, why->text);
	record_send(FR_FAILED, buffer_bytes(&fields));
	_exit(records_flush(&(struct error){ 0 }) < 0);
}

void file_service_run(int input, int output, const struct shelf *shelf)
{
	records_open(shelf);
	if (dup2(input, STDIN_FILENO) < 0 || dup2(output, STDOUT_FILENO) < 0 ||
	    close_range(STDERR_FILENO + 1, ~0U, 0) < 0)
		_exit(1);
	for (int fd = STDIN_FILENO; fd <= STDOUT_FILENO; fd++)
		fcntl(fd, F_SETFL, 0);
	fcntl(STDIN_FILENO, F_SETPIPE_SZ, (int)PIPE_SIZE);
	struct error err;
	struct buffer request = { 0 };
	for (bool is_first = true; record_expect(FR_REQUEST, &request, &err) == 0;
	     is_first = false) {
		if (is_first && field_get_u64(buffer_bytes(&request), FF_BARE_ROOT) &&
		    enter_bare_root(&err) < 0)
			give_up(&err, false);
		if (is_first && take_identity(buffer_bytes(&request)) < 0) {
			error_sys(&err, "become the user");
			give_up(&err, true);
		}
		if (serve(buffer_bytes(&request), &err) < 0)
			give_up(&err, false);
		record_send(FR_END, bytes_of("", 0));
	}
	_exit(0);
}

#include "agent/files/service.h"

#include <errno.h>
#include <sys/mount.h>

#include "agent/files/contents.h"
#include "agent/files/fingerprints.h"
#include "agent/files/mounts.h"
#include "agent/files/names.h"
#include "agent/files/records.h"
#include "agent/files/tracker.h"
#include "agent/files/watching.h"
#include "agent/system/boot.h"

#define PIPE_SIZE MIB(2)

static verb_handler *const handlers[] = {
	[FILE_STAT] = serve_stat,
	[FILE_LIST] = serve_list,
	[FILE_READ] = serve_read,
	[FILE_WRITE] = serve_write,
	[FILE_MKDIR] = serve_mkdir,
	[FILE_REMOVE] = serve_remove,
	[FILE_RENAME] = serve_rename,
	[FILE_PACK] = serve_pack,
	[FILE_UNPACK] = serve_unpack,
	[FILE_WATCH] = serve_watch,
	[FILE_TRACK] = serve_track,
	[FILE_UNTRACK] = serve_untrack,
	[FILE_CHANGES] = serve_changes,
	[FILE_PACK_UPPER] = serve_pack_upper,
	[FILE_MOUNT] = serve_mount,
	[FILE_UNMOUNT] = serve_unmount,
	[FILE_UNPACK_CONFINED] = serve_unpack,
	[FILE_FINGERPRINTS] = serve_fingerprints,
};

static int errno_of(const struct error *why)
{
	if (why->errnum)
		return why->errnum;
	return why->kind == ERR_CONFLICT ? EBUSY : EINVAL;
}

static _Noreturn void give_up(const struct error *why, bool bad_user)
{
	scoped(buffer) fields = { 0 };
	field_put_u64(&fields, FF_ERRNO, (uint64_t)errno_of(why));
	field_put_u64(&fields, FF_BAD_USER, bad_user);
	field_put_text(&fields, FF_WHAT, why->text);
	record_send(FR_FAILED, buffer_bytes(&fields));
	struct error ignored;
	if (records_flush(&ignored) < 0)
		_exit(1);
	_exit(0);
}

/* Enters a copy of the root's mount, without the mounts on it. The copy lasts as long as its
 * descriptor, which is therefore never closed. */
static int enter_bare_root(struct error *err)
{
	int root = open_tree(AT_FDCWD, "/", OPEN_TREE_CLONE);
	if (root < 0 || fchdir(root) < 0 || chroot(".") < 0)
		return error_sys(err, "enter the root");
	return 0;
}

static void begin_or_give_up(struct bytes first_request)
{
	struct error err;
	uint64_t verb = field_get_u64(first_request, FF_VERB);
	if (verb != FILE_PACK_UPPER && verb != FILE_MOUNT && verb != FILE_FINGERPRINTS)
		close(DISK_FOLDER_FILENO);
	bool wants_bare_root = field_get_u64(first_request, FF_BARE_ROOT);
	if (wants_bare_root && enter_bare_root(&err) < 0)
		give_up(&err, false);
	if (session_begin(first_request) < 0) {
		error_sys(&err, "become the user");
		give_up(&err, true);
	}
}

static int refuse(int errnum, struct error *err)
{
	errno = errnum;
	return error_sys(err, "serve");
}

static int serve(struct bytes request, struct error *err)
{
	const char *path = field_get_text(request, FF_PATH);
	struct path whole = session_resolve(path ? path : "");
	if (!whole.text[0])
		return refuse(ENAMETOOLONG, err);
	uint64_t verb = field_get_u64(request, FF_VERB);
	if (verb >= COUNT(handlers) || !handlers[verb])
		return refuse(ENOSYS, err);
	return handlers[verb](whole.text, request, err);
}

/* Makes these two, in blocking mode, standard input and output, and closes the agent's own
 * descriptors but for its disk's. */
static int take_descriptors(int input, int output)
{
	if (dup2(input, STDIN_FILENO) < 0 || dup2(output, STDOUT_FILENO) < 0)
		return -1;
	fcntl(STDIN_FILENO, F_SETFL, 0);
	fcntl(STDOUT_FILENO, F_SETFL, 0);
	fcntl(STDIN_FILENO, F_SETPIPE_SZ, (int)PIPE_SIZE);
	if (dup2(disk_folder(), DISK_FOLDER_FILENO) < 0)
		return -1;
	return close_range(DISK_FOLDER_FILENO + 1, ~0U, 0);
}

void file_service_run(int input, int output, const struct ring *ring)
{
	records_open(ring);
	if (take_descriptors(input, output) < 0)
		_exit(1);
	struct buffer request = { 0 };
	for (bool is_first = true;; is_first = false) {
		struct error err;
		if (record_expect(FR_REQUEST, &request, &err) < 0)
			_exit(0);
		if (is_first)
			begin_or_give_up(buffer_bytes(&request));
		if (serve(buffer_bytes(&request), &err) < 0)
			give_up(&err, false);
		record_send(FR_END, bytes_of("", 0));
	}
}

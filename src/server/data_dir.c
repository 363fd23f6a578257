#include "server/data_dir.h"

#include <errno.h>
#include <grp.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"
#include "control/accounts/accounts.h"
#include "jail/privilege.h"
#include "launcher/installation.h"
#include "wire/storage_layout.h"

#define FOLDER (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
#define LOCK_TRIES 300
#define LOCK_RETRY_US 10000

static int make_folders(const char *path, struct error *err)
{
	for (const char *end = path; *end;) {
		end += 1 + strcspn(end + 1, "/");
		struct path prefix = path_of("%.*s", (int)(end - path), path);
		if (folder_ensure(AT_FDCWD, prefix.text, 0755, err) < 0)
			return -1;
	}
	return 0;
}

/* The launcher of a daemon that has just stopped may take a moment to follow it. */
static int take_lock(int folder, const char *path, struct error *err)
{
	for (int tries = 0; flock(folder, LOCK_EX | LOCK_NB) < 0; tries++) {
		if (errno != EWOULDBLOCK)
			return error_sys(err, "lock %s", path);
		if (tries == LOCK_TRIES)
			return error_set(err, ERR_CONFLICT, "another server is using %s", path);
		usleep(LOCK_RETRY_US);
	}
	return 0;
}

/* The folder itself comes last, so that an interrupted run is repeated. */
static int chown_tree(int folder, uid_t owner, struct error *err)
{
	scoped(strings) names = { 0 };
	if (folder_list(folder, ".", &names, err) < 0)
		return -1;
	for (size_t i = 0; i < names.count; i++) {
		/* The operator may have mounted the loop file there, whose root must stay root's.
		 */
		if (text_equal(names.items[i], STORAGE_MOUNT))
			continue;
		auto_fd int inner = openat(folder, names.items[i], FOLDER);
		if (inner >= 0 && chown_tree(inner, owner, err) < 0)
			return -1;
		if (inner < 0 &&
		    fchownat(folder, names.items[i], owner, owner, AT_SYMLINK_NOFOLLOW) < 0)
			return error_sys(err, "give %s to the daemon", names.items[i]);
	}
	if (fchown(folder, owner, owner) < 0)
		return error_sys(err, "give the data to user %u", owner);
	return 0;
}

int data_dir_give_to_daemon(const struct data_dir *dir, int parent, const char *name,
			    struct error *err)
{
	struct stat status;
	auto_fd int folder = openat(parent, name, FOLDER);
	if (folder < 0 || fstat(folder, &status) < 0)
		return error_sys(err, "open the folder %s", name);
	uid_t daemon = installation_daemon_uid(dir->slot);
	if (status.st_uid == daemon)
		return 0;
	return chown_tree(folder, daemon, err);
}

static int give_token_to_sudo_user(const struct data_dir *dir, struct error *err)
{
	uint64_t user, group;
	if (!text_to_u64(getenv("SUDO_UID"), &user) || !text_to_u64(getenv("SUDO_GID"), &group))
		return 0;
	if (fchownat(dir->top, TOKEN_FILE, (uid_t)user, (gid_t)group, AT_SYMLINK_NOFOLLOW) < 0)
		return error_sys(err, "give the token to the user who ran sudo");
	return 0;
}

static int write_token(struct data_dir *dir, struct error *err)
{
	dir->admin_key = secret_new(API_KEY_PREFIX);
	struct digest digest = digest_of(bytes_of_text(dir->admin_key.text));
	struct path line = path_of("%s\n", dir->admin_key.text);
	if (file_replace(dir->lock, TOKEN_FILE, bytes_of_text(digest.hex), 0600, err) < 0 ||
	    file_replace(dir->top, TOKEN_FILE, bytes_of_text(line.text), 0600, err) < 0)
		return -1;
	return give_token_to_sudo_user(dir, err);
}

/* Others may be able to write to the folder, so this does not wait if the token is a FIFO. */
static int read_token(const struct data_dir *dir, struct buffer *text, struct error *err)
{
	auto_fd int token = openat(dir->top, TOKEN_FILE, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (token < 0 || fd_read_all(token, text, MIB(4)) < 0)
		return error_sys(err, "read " TOKEN_FILE);
	return 0;
}

/* A token that is missing, or does not match the digest in private/, is replaced. */
int data_dir_load_token(struct data_dir *dir, struct error *err)
{
	scoped(buffer) text = { 0 }, expected = { 0 };
	if (read_token(dir, &text, err) < 0 ||
	    file_read(dir->lock, TOKEN_FILE, &expected, err) < 0) {
		if (err->errnum != ENOENT)
			return -1;
		return write_token(dir, err);
	}
	const char *key = buffer_text(&text);
	text_print(dir->admin_key.text, "%.*s", (int)strcspn(key, "\r\n"), key);
	struct digest digest = digest_of(bytes_of_text(dir->admin_key.text));
	if (!text_equal(digest.hex, buffer_text(&expected)))
		return write_token(dir, err);
	return 0;
}

int data_dir_share_token(const struct data_dir *dir, const char *group, struct error *err)
{
	if (!group)
		return 0;
	const struct group *found = getgrnam(group);
	if (!found)
		return error_set(err, ERR_INVALID, "--token-group: there is no group '%s'", group);
	auto_fd int token =
		openat(dir->top, TOKEN_FILE, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	if (token < 0 || fchown(token, (uid_t)-1, found->gr_gid) < 0 || fchmod(token, 0640) < 0)
		return error_sys(err, "give the token to the group %s", group);
	return 0;
}

static int lock_private_folder(struct data_dir *dir, const char *path, struct error *err)
{
	if (folder_ensure(dir->top, "private", 0700, err) < 0)
		return error_wrap(err, "%s", path);
	struct stat status;
	dir->lock = openat(dir->top, "private", FOLDER);
	if (dir->lock < 0 || fstat(dir->lock, &status) < 0)
		return error_sys(err, "open %s/private", path);
	if (status.st_uid != 0 || status.st_mode & 077)
		return error_set(err, ERR_FORBIDDEN,
				 "%s/private is not root's alone; if you trust what is in it, "
				 "give it to root with mode 700",
				 path);
	return take_lock(dir->lock, path, err);
}

/* Claims a slot on this host, and makes the state folder belong to that slot's daemon user. */
static int open_state_folder(struct data_dir *dir, const char *path, const char *real_path,
			     struct error *err)
{
	if (folder_ensure(dir->lock, "state", 0700, err) < 0)
		return -1;
	struct stat status;
	dir->state = openat(dir->lock, "state", FOLDER);
	if (dir->state < 0 || fstat(dir->state, &status) < 0)
		return error_sys(err, "open %s/private/state", path);
	if (installation_claim(real_path, status.st_uid, &dir->slot, err) < 0)
		return -1;
	if (data_dir_give_to_daemon(dir, dir->lock, "state", err) < 0) {
		installation_release(dir->slot);
		return -1;
	}
	return 0;
}

/* What the server mounts is then seen by no other program, and goes when the server and its cells
 * have. The host's later mounts and unmounts still arrive. */
static int enter_mount_namespace(struct error *err)
{
	if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0)
		return error_sys(err, "create a mount namespace");
	return 0;
}

int data_dir_open(struct data_dir *dir, const char *path, struct error *err)
{
	if (enter_mount_namespace(err) < 0)
		return -1;
	if (make_folders(path, err) < 0)
		return -1;
	auto_free char *real_path = realpath(path, NULL);
	if (!real_path)
		return error_sys(err, "open %s", path);
	dir->top = open(real_path, FOLDER);
	if (dir->top < 0)
		return error_sys(err, "open %s", path);
	if (lock_private_folder(dir, path, err) < 0)
		return -1;
	return open_state_folder(dir, path, real_path, err);
}

int data_dir_write_url(const struct data_dir *dir, const char *url, struct error *err)
{
	return file_replace(dir->top, URL_FILE, bytes_of_text(path_of("%s\n", url).text), 0644,
			    err);
}

int data_dir_enter(struct data_dir *dir, struct error *err)
{
	if (fchdir(dir->state) < 0)
		return error_sys(err, "enter the data folder");
	fd_close(&dir->top);
	fd_close(&dir->state);
	umask(077);
	return privilege_drop(installation_daemon_uid(dir->slot), err);
}

#include "server/helpers.h"

#include <errno.h>
#include <spawn.h>
#include <sys/pidfd.h>
#include <sys/socket.h>

#include "loopfs/resizer.h"
#include "server/installed_files.h"
#include "server/volume_dirs.h"
#include "wire/launcher_protocol.h"

#define FIRST_PASSED_FD 3
_Static_assert(LAUNCHER_SOCKET_FD == FIRST_PASSED_FD && RESIZER_FILE_FD == FIRST_PASSED_FD,
	       "helpers get their descriptors in a row");

/* Returns a pidfd. The descriptors in `passed` were opened after the guest's files, so their
 * numbers are high, and no dup2 below overwrites the source of a later one. */
static int spawn(const char *const *argv, const int *passed, size_t count, struct error *err)
{
	posix_spawn_file_actions_t files;
	posix_spawn_file_actions_init(&files);
	for (size_t i = 0; i < count; i++)
		posix_spawn_file_actions_adddup2(&files, passed[i], FIRST_PASSED_FD + (int)i);
	posix_spawn_file_actions_addchdir_np(&files, "/");
	pid_t pid;
	errno = posix_spawn(&pid, argv[0], &files, NULL, (char **)argv, environ);
	posix_spawn_file_actions_destroy(&files);
	if (errno)
		return error_sys(err, "start %s", argv[0]);
	int pidfd = pidfd_open(pid, 0);
	if (pidfd < 0)
		return error_sys(err, "start %s", argv[0]);
	return pidfd;
}

int launcher_start(const struct data_dir *dir, const char *volume_dir, struct daemon_setup *setup,
		   struct error *err)
{
	scoped(volume_dirs) volumes = VOLUME_DIRS_CLOSED;
	if (volume_dirs_open(&volumes, dir, volume_dir, err) < 0)
		return -1;
	struct path program;
	if (find_own_program("airlock-launcher", &program, err) < 0)
		return -1;
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return error_sys(err, "start the launcher");
	setup->node.launcher = ends[0];
	auto_fd int launcher_end = ends[1];
	const int passed[] = { launcher_end, dir->lock, volumes.own, volumes.for_new };
	struct path slot = path_of("%u", dir->slot);
	setup->launcher_pidfd = spawn(STRINGS(program.text, slot.text), passed, COUNT(passed), err);
	return setup->launcher_pidfd < 0 ? -1 : 0;
}

int resizer_start(const struct data_dir *dir, const struct loopfs *fs, const char *log_format,
		  struct daemon_setup *setup, struct error *err)
{
	struct path program;
	if (find_own_program(RESIZER_PROGRAM, &program, err) < 0)
		return -1;
	auto_fd int server = pidfd_open(getpid(), 0);
	if (server < 0)
		return error_sys(err, "start the resizer");
	const int passed[] = { fs->file, fs->device, fs->root, server };
	struct path slot = path_of("%u", dir->slot);
	const char *const *argv = STRINGS(program.text, slot.text, log_format ?: "text");
	setup->resizer_pidfd = spawn(argv, passed, COUNT(passed), err);
	return setup->resizer_pidfd < 0 ? -1 : 0;
}

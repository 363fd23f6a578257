#include "agent/environment/java_watch.h"

#include <mntent.h>
#include <stdio.h>
#include <sys/fanotify.h>
#include <sys/pidfd.h>

#include "agent/environment/java_trust.h"
#include "agent/loop.h"
#include "base/file.h"

#define LAUNCHER "/bin/java"
#define UPDATE_TIMEOUT_S 20
#define HELD_STARTS_MAX 32

/* A start that waits while a child of ours updates the key stores. The child does that, so that a
 * file system which hangs holds up Java and not the agent. */
struct held_start {
	struct source updater; /* a pidfd; it waits for no events while this slot is free */
	int program;
};

static int own_proc = -1; /* /proc/self, which a later mount on /proc may hide */
static FILE *mounts;
static struct source executions, mount_changes;
static struct held_start held_starts[HELD_STARTS_MAX];

static void allow(int program)
{
	const struct fanotify_response response = { program, FAN_ALLOW };
	fd_write_all(executions.fd, bytes_of(&response, sizeof(response)));
	close(program);
}

static void on_updated(struct source *updater)
{
	struct held_start *start = container_of(updater, struct held_start, updater);
	loop_close(updater);
	allow(start->program);
}

static struct held_start *find_free_slot(void)
{
	FOREACH(start, held_starts)
		if (!start->updater.events)
			return start;
	return NULL;
}

/* Returns a pidfd, or -1. */
static int start_updater(const char *home)
{
	pid_t pid = fork();
	if (pid < 0)
		return -1;
	if (pid > 0)
		return pidfd_open(pid, 0);
	closefrom(STDERR_FILENO + 1);
	alarm(UPDATE_TIMEOUT_S);
	java_trust_install(home);
	_exit(0);
}

static bool hold(int program, const char *home)
{
	struct held_start *start = find_free_slot();
	if (!start)
		return false;
	*start = (struct held_start){ { start_updater(home), on_updated }, program };
	loop_want(&start->updater, EPOLLIN);
	if (start->updater.events)
		return true;
	loop_close(&start->updater);
	return false;
}

/* False unless the program is a runtime's launcher. */
static bool find_java_home(int program, struct path *home)
{
	struct path link = path_of("fd/%d", program);
	ssize_t length = readlinkat(own_proc, link.text, home->text, sizeof(home->text) - 1);
	if (length < (ssize_t)strlen(LAUNCHER))
		return false;
	home->text[length] = 0;
	char *end = home->text + length - strlen(LAUNCHER);
	if (!text_equal(end, LAUNCHER))
		return false;
	*end = 0;
	return true;
}

/* The mark is evictable, so that it keeps no inode in memory. */
static void stop_asking_about(int program)
{
	unsigned how = FAN_MARK_ADD | FAN_MARK_IGNORED_MASK | FAN_MARK_IGNORED_SURV_MODIFY |
		       FAN_MARK_EVICTABLE;
	fanotify_mark(executions.fd, how, FAN_OPEN_EXEC_PERM, program, NULL);
}

static void on_execution(struct source *source)
{
	struct fanotify_event_metadata event;
	if (read(source->fd, &event, sizeof(event)) != sizeof(event) || event.fd < 0)
		return;
	struct path home;
	if (!find_java_home(event.fd, &home))
		stop_asking_about(event.fd);
	else if (hold(event.fd, home.text))
		return;
	allow(event.fd);
}

static int watch_file_system(const char *path)
{
	return fanotify_mark(executions.fd, FAN_MARK_ADD | FAN_MARK_FILESYSTEM, FAN_OPEN_EXEC_PERM,
			     AT_FDCWD, path);
}

/* The kernel opens each program for the agent, so only file systems that cannot hang are watched.
 */
static void watch_mounts(struct source *changes)
{
	const char *const *types = STRINGS("ext4", "xfs", "btrfs", "squashfs", "erofs", "tmpfs");
	if (fseek(mounts, 0, SEEK_SET) < 0)
		return;
	for (struct mntent *mount = getmntent(mounts); mount; mount = getmntent(mounts))
		if (text_among(mount->mnt_type, types))
			watch_file_system(mount->mnt_dir);
}

int java_watch_init(struct error *err)
{
	executions.ready = on_execution;
	executions.fd = fanotify_init(FAN_CLASS_CONTENT | FAN_NONBLOCK | FAN_CLOEXEC,
				      O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (executions.fd < 0 || watch_file_system("/") < 0)
		return error_sys(err, "watch for Java");
	loop_want(&executions, EPOLLIN);

	own_proc = open("/proc/self", O_PATH | O_CLOEXEC);
	mounts = setmntent("/proc/self/mounts", "re");
	if (own_proc < 0 || !mounts)
		return error_sys(err, "watch for mounts");
	mount_changes = (struct source){ fileno(mounts), watch_mounts };
	loop_want(&mount_changes, EPOLLPRI);
	watch_mounts(&mount_changes);
	return 0;
}

/* Preloaded into the daemon, kills it at the Nth step that others can see. CRASH_AT_FILE names a
 * `struct plan` that the test shares with it. */
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

struct plan {
	atomic_int steps_left; /* 0 while it is not armed */
	char fatal_step[28];
};

static struct plan *plan;
static pid_t daemon_pid;

/* This runs while the daemon is still root, and before it starts the launcher. */
__attribute__((constructor)) static void map_plan(void)
{
	const char *path = getenv("CRASH_AT_FILE");
	int fd = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
	plan = mmap(NULL, sizeof(*plan), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (plan == MAP_FAILED)
		abort();
	close(fd);
	daemon_pid = getpid();
	unsetenv("LD_PRELOAD");
}

static void step(const char *name)
{
	if (!plan || getpid() != daemon_pid || plan->steps_left <= 0)
		return;
	if (--plan->steps_left != 0)
		return;
	snprintf(plan->fatal_step, sizeof(plan->fatal_step), "%s", name);
	kill(daemon_pid, SIGKILL);
}

int fsync(int fd)
{
	step(__func__);
	return (int)syscall(SYS_fsync, fd);
}

int fdatasync(int fd)
{
	step(__func__);
	return (int)syscall(SYS_fdatasync, fd);
}

int syncfs(int fd)
{
	step(__func__);
	return (int)syscall(SYS_syncfs, fd);
}

int symlinkat(const char *target, int dir, const char *path)
{
	step("symlink");
	return (int)syscall(SYS_symlinkat, target, dir, path);
}

int renameat2(int from_dir, const char *from, int to_dir, const char *to, unsigned flags)
{
	step("rename");
	return (int)syscall(SYS_renameat2, from_dir, from, to_dir, to, flags);
}

int renameat(int from_dir, const char *from, int to_dir, const char *to)
{
	return renameat2(from_dir, from, to_dir, to, 0);
}

int rename(const char *from, const char *to)
{
	return renameat2(AT_FDCWD, from, AT_FDCWD, to, 0);
}

int linkat(int from_dir, const char *from, int to_dir, const char *to, int flags)
{
	step("link");
	return (int)syscall(SYS_linkat, from_dir, from, to_dir, to, flags);
}

int link(const char *from, const char *to)
{
	return linkat(AT_FDCWD, from, AT_FDCWD, to, 0);
}

/* Most of these find nothing to remove, and are no step. */
int unlinkat(int dir, const char *path, int flags)
{
	int result = (int)syscall(SYS_unlinkat, dir, path, flags);
	if (result == 0)
		step("after unlink");
	return result;
}

int unlink(const char *path)
{
	return unlinkat(AT_FDCWD, path, 0);
}

ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
	step(__func__);
	return syscall(SYS_sendmsg, fd, message, flags);
}

/* VMMs, agents and gateways are behind Unix sockets; the API's clients are not. */
ssize_t send(int fd, const void *data, size_t size, int flags)
{
	int domain = 0;
	getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &domain, &(socklen_t){ sizeof(domain) });
	if (domain == AF_UNIX)
		step(__func__);
	return sendto(fd, data, size, flags, NULL, 0);
}

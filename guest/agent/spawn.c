#include "agent/spawn.h"

#include "agent/trust.h"

#include <errno.h>
#include <grp.h>
#include <linux/sched.h>
#include <pwd.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>

#include "base/fd.h"
#include "wire/fields.h"

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/* The files are read directly: a static program has no name service. A number needs no entry. */
static const struct passwd *find_user(const char *name)
{
	uint64_t uid = 0;
	bool numeric = text_to_u64(name, &uid) && uid < UINT32_MAX;
	FILE *file = fopen("/etc/passwd", "re");
	struct passwd *user = NULL;
	while (file && (user = fgetpwent(file)))
		if (numeric ? user->pw_uid == uid : text_equal(user->pw_name, name))
			break;
	if (file)
		fclose(file);
	if (user)
		return user;
	if (!numeric && !text_equal(name, "root"))
		return NULL;
	static struct passwd nameless = { .pw_dir = "/" };
	nameless.pw_name = (char *)name;
	nameless.pw_uid = nameless.pw_gid = numeric ? (uid_t)uid : 0;
	return &nameless;
}

static int become(const struct passwd *user)
{
	gid_t groups[256] = { user->pw_gid };
	size_t count = 1;
	FILE *file = fopen("/etc/group", "re");
	for (struct group *group; file && (group = fgetgrent(file));)
		for (char **member = group->gr_mem; *member && count < COUNT(groups); member++)
			if (text_equal(*member, user->pw_name))
				groups[count++] = group->gr_gid;
	if (file)
		fclose(file);
	/* The user must own the pipes to open them again as /dev/stdout and its like. */
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		if (user->pw_uid && fchown(fd, user->pw_uid, user->pw_gid) < 0)
			return -1;
	return setgroups(count, groups) < 0 || setgid(user->pw_gid) < 0 ? -1 : setuid(user->pw_uid);
}

static void set_environment(const struct passwd *user, const struct strings *variables)
{
	clearenv();
	setenv("PATH", DEFAULT_PATH, true);
	setenv("LANG", "C.UTF-8", true);
	setenv("HOME", user->pw_dir, true);
	setenv("USER", user->pw_name, true);
	setenv("LOGNAME", user->pw_name, true);
	trust_set_environment();
	for (size_t i = 0; i < variables->count; i++)
		putenv(variables->items[i]);
}

/* Runs in the child, so that a file system which hangs holds up the command, not the agent. */
static enum agent_step execute(struct bytes request, const int stdio[3])
{
	sigset_t none;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	signal(SIGPIPE, SIG_DFL);
	setsid();
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		if (dup2(stdio[fd], fd) < 0 || fcntl(fd, F_SETFL, 0) < 0)
			return STEP_FORK;

	const char *name = field_get_text(request, AF_USER);
	const struct passwd *user = find_user(name ? name : "root");
	errno = ENOENT;
	if (!user || become(user) < 0)
		return STEP_USER;
	const char *cwd = field_get_text(request, AF_CWD);
	if (chdir(user->pw_dir) < 0 && chdir("/") < 0)
		return STEP_CWD;
	if (cwd && chdir(cwd) < 0)
		return STEP_CWD;

	scoped(strings) argv = { 0 }, variables = { 0 };
	errno = EINVAL;
	if (!field_get_texts(request, AF_ARG, &argv) || !argv.count ||
	    !field_get_texts(request, AF_ENV, &variables))
		return STEP_OTHER;
	set_environment(user, &variables);
	execvp(argv.items[0], argv.items);
	return STEP_EXEC;
}

static int open_pipe(int *reading, int *writing)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
		return -1;
	*reading = ends[0];
	*writing = ends[1];
	return 0;
}

int spawn(struct bytes request, int cgroup, struct child *child)
{
	auto_fd int input = -1, output = -1, errors = -1, report = -1;
	auto_fd int its_input = -1, its_output = -1, its_errors = -1, its_report = -1;
	if (open_pipe(&its_input, &input) < 0 || open_pipe(&output, &its_output) < 0 ||
	    open_pipe(&errors, &its_errors) < 0 || open_pipe(&report, &its_report) < 0)
		return -1;
	if (!field_get_u64(request, AF_STDIN))
		fd_close(&input);

	struct clone_args how = {
		.flags = CLONE_INTO_CGROUP,
		.exit_signal = SIGCHLD,
		.cgroup = (uint64_t)cgroup,
	};
	pid_t pid = (pid_t)syscall(SYS_clone3, &how, sizeof(how));
	if (pid < 0)
		return -1;
	if (pid == 0) {
		struct spawn_failure failure;
		failure.step = execute(request, (int[]){ its_input, its_output, its_errors });
		failure.number = errno;
		fd_write_all(its_report, bytes_of(&failure, sizeof(failure)));
		_exit(127);
	}
	*child = (struct child){
		pid, fd_take(&input), fd_take(&output), fd_take(&errors), fd_take(&report),
	};
	return 0;
}

#include "agent/commands/spawn.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "agent/commands/cgroups.h"
#include "agent/commands/users.h"
#include "agent/environment/environment.h"
#include "base/fd.h"
#include "wire/fields.h"

/* The user must own the pipes to open them again as /dev/stdout and its like. */
static int hand_over_stdio(const struct passwd *user)
{
	if (user->pw_uid == 0)
		return 0;
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		if (fchown(fd, user->pw_uid, (gid_t)-1) < 0)
			return -1;
	return 0;
}

static int begin_session(const int stdio[3], bool has_terminal)
{
	sigset_t none;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	signal(SIGPIPE, SIG_DFL);
	setsid();
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		if (dup2(stdio[fd], fd) < 0 || fcntl(fd, F_SETFL, 0) < 0)
			return -1;
	if (has_terminal)
		return ioctl(STDIN_FILENO, TIOCSCTTY, 0);
	return 0;
}

/* Runs in the child, so that a file system which hangs holds up the command, not the agent. It
 * returns only the step that has failed, with errno set. */
static enum agent_step execute(struct bytes request, const int stdio[3])
{
	if (begin_session(stdio, field_get_u64(request, AF_COLUMNS)) < 0)
		return STEP_FORK;

	const struct passwd *user = user_find(field_get_text(request, AF_USER));
	if (!user) {
		errno = ENOENT;
		return STEP_USER;
	}
	if (hand_over_stdio(user) < 0 || user_become(user) < 0)
		return STEP_USER;
	const char *cwd = field_get_text(request, AF_CWD);
	if (cwd && chdir(cwd) < 0)
		return STEP_CWD;

	scoped(strings) argv = { 0 }, variables = { 0 };
	bool has_program = field_get_texts(request, AF_ARG, &argv) && argv.count;
	if (!has_program || !field_get_texts(request, AF_ENV, &variables)) {
		errno = EINVAL;
		return STEP_OTHER;
	}
	environment_enter(user, &variables);
	execvp(argv.items[0], argv.items);
	return STEP_EXEC;
}

int terminal_resize(int terminal, struct bytes request)
{
	struct winsize size = { (unsigned short)field_get_u64(request, AF_ROWS),
				(unsigned short)field_get_u64(request, AF_COLUMNS) };
	return ioctl(terminal, TIOCSWINSZ, &size);
}

static void child_clear(struct child *ends)
{
	fd_close(&ends->input);
	fd_close(&ends->output);
	fd_close(&ends->errors);
	fd_close(&ends->report);
}

static int open_terminal(struct bytes request, struct child *ours, struct child *its)
{
	ours->output = posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
	if (ours->output < 0 || unlockpt(ours->output) < 0)
		return -1;
	if (terminal_resize(ours->output, request) < 0)
		return -1;
	struct termios modes;
	if (tcgetattr(ours->output, &modes) < 0)
		return -1;
	modes.c_iflag |= IUTF8;
	ours->input = fcntl(ours->output, F_DUPFD_CLOEXEC, 0);
	if (ours->input < 0)
		return -1;
	int *const ends[] = { &its->input, &its->output, &its->errors };
	FOREACH(end, ends) {
		**end = ioctl(ours->output, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
		if (**end < 0)
			return -1;
	}
	return tcsetattr(ours->output, TCSANOW, &modes);
}

static int open_pipes(struct bytes request, struct child *ours, struct child *its)
{
	if (fd_open_pipe(&its->input, &ours->input) < 0)
		return -1;
	if (fd_open_pipe(&ours->output, &its->output) < 0)
		return -1;
	if (!field_get_u64(request, AF_STDIN))
		fd_close(&ours->input);
	return fd_open_pipe(&ours->errors, &its->errors);
}

static int open_stdio(struct bytes request, struct child *ours, struct child *its)
{
	if (field_get_u64(request, AF_COLUMNS))
		return open_terminal(request, ours, its);
	return open_pipes(request, ours, its);
}

int spawn(struct bytes request, int cgroup, struct child *child)
{
	const struct child none = { 0, -1, -1, -1, -1 };
	scoped(child) ours = none, its = none;
	environment_update(request);
	if (open_stdio(request, &ours, &its) < 0)
		return -1;
	if (fd_open_pipe(&ours.report, &its.report) < 0)
		return -1;
	ours.pid = cgroup_fork(cgroup);
	if (ours.pid < 0)
		return -1;
	if (ours.pid == 0) {
		environment_tell_init();
		struct spawn_failure failure;
		failure.step = execute(request, (int[]){ its.input, its.output, its.errors });
		failure.errnum = errno;
		fd_write_all(its.report, bytes_of(&failure, sizeof(failure)));
		_exit(127);
	}
	environment_note_init_told();
	*child = ours;
	ours = none;
	return 0;
}

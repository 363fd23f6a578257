#include "base/subprocess.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/fd.h"

/* A program without an input gets no environment either, and its errors go to `output` too. */
static int start(const char *const *argv, int input, int output, pid_t *pid)
{
	char *no_variables[] = { NULL };
	posix_spawn_file_actions_t files;
	posix_spawn_file_actions_init(&files);
	posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
	if (input < 0) {
		posix_spawn_file_actions_adddup2(&files, output, STDERR_FILENO);
		posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	} else {
		posix_spawn_file_actions_adddup2(&files, input, STDIN_FILENO);
	}
	int number = posix_spawn(pid, argv[0], &files, NULL, (char **)argv,
				 input < 0 ? no_variables : environ);
	posix_spawn_file_actions_destroy(&files);
	errno = number;
	return number ? -1 : 0;
}

static bool read_to_end(int fd, struct buffer *output)
{
	int64_t deadline = deadline_in(MINUTES(1));
	while (output->len < MIB(1)) {
		int64_t left = deadline - now_ms();
		if (left <= 0)
			return false;
		if (poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, (int)left) <= 0)
			continue;
		ssize_t n = read(fd, buffer_room(output, 4096), 4096);
		if (n <= 0)
			return n == 0;
		buffer_grew(output, (size_t)n);
	}
	return false;
}

static int run(const char *const *argv, int input, struct buffer *output, int *status,
	       struct error *err)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_sys(err, "run %s", argv[0]);
	auto_fd int reading = ends[0], writing = ends[1];
	pid_t pid;
	if (start(argv, input, writing, &pid) < 0)
		return error_sys(err, "run %s", argv[0]);
	fd_close(&writing);
	if (!read_to_end(reading, output))
		kill(pid, SIGKILL);
	if (TEMP_FAILURE_RETRY(waitpid(pid, status, 0)) < 0)
		return error_sys(err, "wait for %s", argv[0]);
	return 0;
}

int subprocess_run(const char *const *argv, struct buffer *output, struct error *err)
{
	int status;
	if (run(argv, -1, output, &status, err) < 0)
		return -1;
	if (status != 0)
		return error_set(err, ERR_INTERNAL, "%s failed: %s", argv[0], buffer_text(output));
	return 0;
}

int subprocess_ask(const char *const *argv, const char *question, struct buffer *answer,
		   struct error *err)
{
	int ends[2], status;
	if (strlen(question) > PIPE_BUF) /* it is written before anybody reads */
		return error_set(err, ERR_INVALID, "the input for %s is too long", argv[0]);
	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_sys(err, "run %s", argv[0]);
	auto_fd int reading = ends[0], writing = ends[1];
	if (fd_write_all(writing, bytes_of_text(question)) < 0)
		return error_sys(err, "run %s", argv[0]);
	fd_close(&writing);
	if (run(argv, reading, answer, &status, err) < 0)
		return -1;
	if (status != 0)
		return error_set(err, ERR_INTERNAL, "%s failed", argv[0]);
	return 0;
}

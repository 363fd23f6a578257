#include "cli/io/raw_mode.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#include "base/fd.h"

/* Leaves the alternate screen; shows the cursor; ends mouse reports, bracketed paste, the keypad's
 * modes and colours. */
#define RESET_SCREEN                                                                               \
	"\033[?1047l\033[?25h\033[?1000l\033[?1002l\033[?1003l\033[?1006l\033[?2004l\033[?1l\033>" \
	"\033[m"

/* Runs in the child. The pipe closes however the parent ends; a byte before that means that the
 * screen needs no reset. */
static _Noreturn void restore_on_close(int pipe, const struct termios *before)
{
	sigset_t all;
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	dup2(pipe, STDERR_FILENO);
	close_range(STDERR_FILENO + 1, ~0U, 0);
	char byte;
	bool screen_is_clean = read(STDERR_FILENO, &byte, 1) > 0;
	if (!screen_is_clean && isatty(STDOUT_FILENO))
		fd_write_all(STDOUT_FILENO, bytes_of_text(RESET_SCREEN));

	/* If the parent was killed, the shell may have set modes of its own by now. */
	struct termios now;
	bool is_still_raw = tcgetattr(STDIN_FILENO, &now) == 0 && !(now.c_lflag & ISIG);
	if (is_still_raw && tcsetattr(STDIN_FILENO, TCSANOW, before) < 0)
		_exit(1);
	_exit(0);
}

int raw_mode_enter(struct raw_mode *mode, struct error *err)
{
	struct termios modes;
	int ends[2];
	if (tcgetattr(STDIN_FILENO, &modes) < 0)
		return 0;
	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_sys(err, "set up the terminal");
	auto_fd int child_end = ends[0], our_end = ends[1];
	pid_t restorer = fork();
	if (restorer < 0)
		return error_sys(err, "set up the terminal");
	if (restorer == 0)
		restore_on_close(child_end, &modes);
	setpgid(restorer, restorer); /* out of the way of a kill of our whole job */
	*mode = (struct raw_mode){ restorer, fd_take(&our_end) };
	cfmakeraw(&modes);
	if (tcsetattr(STDIN_FILENO, TCSANOW, &modes) < 0)
		return error_sys(err, "set up the terminal");
	return 0;
}

void raw_mode_clear(struct raw_mode *mode)
{
	if (!mode->restorer)
		return;
	if (mode->screen_is_clean)
		fd_write_all(mode->pipe, bytes_of("y", 1));
	fd_close(&mode->pipe);
	TEMP_FAILURE_RETRY(waitpid(mode->restorer, NULL, 0));
	mode->restorer = 0;
}

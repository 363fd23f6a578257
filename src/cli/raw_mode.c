#include "cli/raw_mode.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#include "base/fd.h"

/* Leaves the alternate screen; shows the cursor; ends mouse reports, bracketed paste, the keypad's
 * modes and colours. */
#define TIDY_SCREEN                                                                                \
	"\033[?1047l\033[?25h\033[?1000l\033[?1002l\033[?1003l\033[?1006l\033[?2004l\033[?1l\033>" \
	"\033[m"

/* A child does the restoring, when the pipe closes, which it does however we end. */
static _Noreturn void keep(int lifeline, const struct termios *before)
{
	sigset_t all;
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	dup2(lifeline, STDERR_FILENO);
	close_range(STDERR_FILENO + 1, ~0U, 0);
	char is_tidy = false;
	if (read(STDERR_FILENO, &is_tidy, 1) <= 0 && isatty(STDOUT_FILENO))
		fd_write_all(STDOUT_FILENO, bytes_of_text(TIDY_SCREEN));

	/* If we were killed, the shell may have set modes of its own by now. */
	struct termios now;
	_exit(tcgetattr(STDIN_FILENO, &now) == 0 && !(now.c_lflag & ISIG) &&
	      tcsetattr(STDIN_FILENO, TCSANOW, before) < 0);
}

int raw_mode_enter(struct raw_mode *mode, struct error *err)
{
	struct termios modes;
	int ends[2];
	if (tcgetattr(STDIN_FILENO, &modes) < 0)
		return 0;
	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_sys(err, "set up the terminal");
	auto_fd int its_end = ends[0], our_end = ends[1];
	pid_t keeper = fork();
	if (keeper < 0)
		return error_sys(err, "set up the terminal");
	if (keeper == 0)
		keep(its_end, &modes);
	setpgid(keeper, keeper); /* out of the way of a kill of our whole job */
	*mode = (struct raw_mode){ keeper, fd_take(&our_end) };
	cfmakeraw(&modes);
	if (tcsetattr(STDIN_FILENO, TCSANOW, &modes) < 0)
		return error_sys(err, "set up the terminal");
	return 0;
}

void raw_mode_clear(struct raw_mode *mode)
{
	if (!mode->keeper)
		return;
	if (mode->guest_has_tidied)
		fd_write_all(mode->lifeline, bytes_of("y", 1));
	fd_close(&mode->lifeline);
	TEMP_FAILURE_RETRY(waitpid(mode->keeper, NULL, 0));
	mode->keeper = 0;
}

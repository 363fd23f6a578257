/* airlock: the server and its client. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fiber.h"
#include "cli/command_table.h"
#include "cli/help.h"
#include "command/print.h"

struct invocation {
	const struct command *command;
	char **argv;
};

static int invoke(void *arg)
{
	const struct invocation *invocation = arg;
	return invocation->command->main(invocation->argv);
}

/* Fails a command whose output could not be written: a key that is shown only once must not be lost
 * to a full disk in silence. */
static int finish_output(int status)
{
	if (status)
		return status;
	if (fflush(stdout) == 0 && !ferror(stdout))
		return 0;
	/* A closed pipe polls as an error. A reader that has had enough, such as `head`, is fine.
	 */
	struct pollfd output = { STDOUT_FILENO };
	if (poll(&output, 1, 0) > 0)
		return 0;
	fputs("airlock: the output could not be written\n", stderr);
	return 1;
}

static int run_command(const struct command *command, char **argv)
{
	if (command->runs_without_loop)
		return command->main(argv);
	return fiber_run(invoke, &(struct invocation){ command, argv });
}

static bool asks_for_help(const char *arg)
{
	return text_equal(arg, "--help") || text_equal(arg, "-h") || text_equal(arg, "help");
}

static int dispatch(char **words)
{
	bool wants_help = asks_for_help(*words);
	if (wants_help)
		words++;
	const char *group = NULL;
	if (command_group_exists(*words))
		group = *words++;
	if (asks_for_help(*words)) {
		wants_help = true;
		words++;
	}
	if (!*words) {
		help_list_commands(wants_help ? stdout : stderr, group);
		return wants_help ? 0 : EXIT_AIRLOCK;
	}
	const struct command *command = command_find(group, *words);
	if (!command) {
		help_suggest(group, *words);
		return EXIT_AIRLOCK;
	}
	char *only_help[] = { "--help", NULL };
	int status = run_command(command, wants_help ? only_help : words + 1);
	return finish_output(status);
}

/* Dispositions and the mask survive an exec. An ignored SIGCHLD makes waitpid fail, and a blocked
 * signal would never reach its handler. An ignored SIGHUP stays ignored, for nohup. */
static void reset_signals(void)
{
	sigset_t none;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	signal(SIGCHLD, SIG_DFL);
	signal(SIGPIPE, SIG_IGN);
}

int main(int argc, char **argv)
{
	/* With a standard stream closed, the next file opened would be taken for it. */
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
			return EXIT_AIRLOCK;
	reset_signals();

	if (text_equal(argv[1], "--version") || text_equal(argv[1], "version"))
		return puts("airlock " AIRLOCK_VERSION) < 0;
	return dispatch(argv + 1);
}

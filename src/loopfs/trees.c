#include "loopfs/trees.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/file.h"

/* A copy must not outlive a server that is killed, since the next one starts it again. */
static _Noreturn void become(int dir, char **argv, int output)
{
	char *no_variables[] = { NULL };
	bool is_ready = prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && fchdir(dir) == 0;
	if (is_ready && dup2(output, STDOUT_FILENO) >= 0 && dup2(output, STDERR_FILENO) >= 0)
		execve(argv[0], argv, no_variables);
	_exit(127);
}

/* Unlike subprocess_run, this has no time limit. */
static int run(int dir, const char *name, const char *const *options, const struct strings *paths,
	       struct buffer *output, struct error *err)
{
	struct path program;
	if (!program_find(name, &program))
		return error_set(err, ERR_PRECONDITION, "%s is missing: install coreutils", name);
	scoped(strings) argv = { 0 };
	strings_add(&argv, "%s", program.text);
	strings_add_all(&argv, options);
	strings_add(&argv, "--");
	strings_add_all(&argv, (const char *const *)paths->items);

	auto_fd int printed = memfd_create(name, MFD_CLOEXEC);
	if (printed < 0)
		return error_sys(err, "run %s", name);
	pid_t pid = fork();
	if (pid == 0)
		become(dir, argv.items, printed);
	int status;
	if (pid < 0 || TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
		return error_sys(err, "run %s", name);
	if (lseek(printed, 0, SEEK_SET) < 0 || fd_read_all(printed, output, MIB(64)) < 0)
		return error_sys(err, "read what %s has printed", name);
	const char *text = buffer_text(output);
	if (status != 0)
		return error_set(err, ERR_INTERNAL, "%s failed: %.*s", name,
				 (int)strcspn(text, "\n"), text);
	return 0;
}

int trees_measure(int dir, const struct strings *paths, uint64_t *bytes, struct error *err)
{
	*bytes = 0;
	if (!paths->count)
		return 0;
	scoped(buffer) output = { 0 };
	if (run(dir, "du", STRINGS("--summarize", "--block-size=1"), paths, &output, err) < 0)
		return -1;
	for (char *rest = (char *)output.at; rest;)
		*bytes += strtoull(strsep(&rest, "\n"), NULL, 10);
	return 0;
}

int trees_copy(int dir, const struct strings *paths, const char *target, struct error *err)
{
	if (!paths->count)
		return 0;
	scoped(buffer) output = { 0 };
	return run(dir, "cp", STRINGS("--archive", "--parents", "--target-directory", target),
		   paths, &output, err);
}

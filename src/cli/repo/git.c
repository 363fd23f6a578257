#include "cli/repo/git.h"

#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#include "base/watch.h"

#define HOSTILE_TIME_MAX MINUTES(15)
#define HOSTILE_ALLOCATION_MAX "1g"
#define OUTPUT_MAX MIB(1024)
#define COMPLAINT_MAX 400

const struct error_cause git_said_no = { "git exited with status 1" };

/* A hook that runs us has these, and they would point git at another repository. */
static bool is_inherited(const char *variable)
{
	static const char *const dropped[] = {
		"GIT_DIR=",        "GIT_WORK_TREE=",         "GIT_COMMON_DIR=",
		"GIT_INDEX_FILE=", "GIT_OBJECT_DIRECTORY=",  "GIT_ALTERNATE_OBJECT_DIRECTORIES=",
		"GIT_NAMESPACE=",  "GIT_LITERAL_PATHSPECS=",
	};
	FOREACH(prefix, dropped)
		if (text_after(variable, *prefix))
			return false;
	return true;
}

/* The variable is a list with colons, in which a path can be quoted as in C. */
static void add_alternate(struct strings *variables, const char *path)
{
	scoped(buffer) quoted = { 0 };
	for (; *path; path++) {
		if (strchr("\"\\", *path))
			buffer_add_text(&quoted, "\\");
		buffer_add(&quoted, bytes_of(path, 1));
	}
	strings_add(variables, "GIT_ALTERNATE_OBJECT_DIRECTORIES=\"%s\"", buffer_text(&quoted));
}

static void make_environment(const struct git *git, struct strings *variables)
{
	if (git->index)
		strings_add(variables, "GIT_INDEX_FILE=%s", git->index);
	if (git->new_objects) {
		strings_add(variables, "GIT_OBJECT_DIRECTORY=%s", git->new_objects);
		add_alternate(variables, git->objects);
	}
	if (git->reads_hostile_objects)
		strings_add(variables, "GIT_ALLOC_LIMIT=" HOSTILE_ALLOCATION_MAX);
	for (char **variable = environ; *variable; variable++)
		if (is_inherited(*variable))
			strings_add(variables, "%s", *variable);
}

static void redirect(posix_spawn_file_actions_t *files, int from, int to)
{
	if (from < 0)
		posix_spawn_file_actions_addopen(files, to, "/dev/null", O_RDWR, 0);
	else
		posix_spawn_file_actions_adddup2(files, from, to);
}

static int start(const struct git *git, const char *const *args, const int stdio[3], pid_t *pid,
		 struct error *err)
{
	scoped(strings) argv = { 0 }, variables = { 0 };
	strings_add_all(&argv, STRINGS("git", "-C", git->folder, "--no-replace-objects"));
	strings_add_all(&argv, STRINGS("--no-optional-locks", "-c", "core.hooksPath=/dev/null"));
	/* A split index would leave its shared part in the user's repository. */
	strings_add_all(&argv,
			STRINGS("-c", "core.splitIndex=false", "-c", "core.fsmonitor=false"));
	strings_add_all(&argv, args);
	make_environment(git, &variables);

	posix_spawn_file_actions_t files;
	posix_spawn_file_actions_init(&files);
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		redirect(&files, stdio[fd], fd);
	errno = posix_spawnp(pid, "git", &files, NULL, argv.items, variables.items);
	int result = errno ? error_sys(err, "run git") : 0;
	posix_spawn_file_actions_destroy(&files);
	return result;
}

static int await_exit(pid_t pid, int64_t deadline, int *status, struct error *err)
{
	int process = pidfd_open(pid, 0);
	owned(watch) watch = process < 0 ? NULL : watch_new(process, err);
	do {
		if (waitpid(pid, status, watch ? WNOHANG : 0) == pid)
			return 0;
	} while (watch && watch_readable(watch, deadline));
	kill(pid, SIGTERM);
	TEMP_FAILURE_RETRY(waitpid(pid, status, 0));
	if (fiber_interrupted())
		return error_set(err, ERR_INTERNAL, "interrupted");
	return error_set(err, ERR_TIMEOUT, "git has taken too long");
}

static const char *subcommand_of(const char *const *args)
{
	while (**args == '-' || strchr(*args, '='))
		args++;
	return *args;
}

static int report_failure(const char *const *args, int status, int complaints, struct error *err)
{
	char text[COMPLAINT_MAX + 1] = "";
	ssize_t length = pread(complaints, text, COMPLAINT_MAX, 0);
	while (length > 0 && text[length - 1] == '\n')
		text[--length] = 0;
	for (char *end = strchr(text, '\n'); end; end = strchr(end, '\n'))
		*end = ' ';
	error_fill(err, ERR_PRECONDITION, "git %s: %s", subcommand_of(args),
		   *text ? text : "it has failed");
	if (WIFEXITED(status) && WEXITSTATUS(status) == 1)
		err->cause = &git_said_no;
	return -1;
}

int git_on_files(const struct git *git, const char *const *args, int input, int output,
		 struct error *err)
{
	auto_fd int complaints = memfd_create("complaints", MFD_CLOEXEC);
	if (complaints < 0)
		return error_sys(err, "run git");
	pid_t pid;
	if (start(git, args, (int[]){ input, output, complaints }, &pid, err) < 0)
		return -1;
	int status;
	int64_t deadline = git->reads_hostile_objects ? deadline_in(HOSTILE_TIME_MAX) : NEVER;
	if (await_exit(pid, deadline, &status, err) < 0)
		return -1;
	return status ? report_failure(args, status, complaints, err) : 0;
}

int git_run(const struct git *git, const char *const *args, struct bytes input,
	    struct buffer *output, struct error *err)
{
	auto_fd int question = memfd_create("input", MFD_CLOEXEC);
	auto_fd int answer = memfd_create("output", MFD_CLOEXEC);
	if (question < 0 || answer < 0 || fd_write_at(question, input, 0) < 0)
		return error_sys(err, "run git");
	int result = git_on_files(git, args, question, output ? answer : -1, err);
	if (output &&
	    (lseek(answer, 0, SEEK_SET) < 0 || fd_read_all(answer, output, OUTPUT_MAX) < 0))
		return error_sys(err, "read git's output");
	return result;
}

int git_do(const struct git *git, const char *const *args, struct error *err)
{
	return git_on_files(git, args, -1, -1, err);
}

static int ask(const struct git *git, const char *const *args, struct buffer *output,
	       struct error *err)
{
	if (git_run(git, args, bytes_of_text(""), output, err) < 0 && err->cause != &git_said_no)
		return -1;
	return 0;
}

int git_line(const struct git *git, const char *const *args, struct path *line, struct error *err)
{
	scoped(buffer) output = { 0 };
	if (ask(git, args, &output, err) < 0)
		return -1;
	*line = path_of("%.*s", (int)greater(output.len, 1) - 1, buffer_text(&output));
	return 0;
}

void split_at_nuls(struct bytes text, struct strings *items)
{
	for (;;) {
		const uint8_t *end = text.len ? memchr(text.at, 0, text.len) : NULL;
		if (!end)
			return;
		strings_add(items, "%s", (const char *)text.at);
		bytes_split(&text, (size_t)(end + 1 - text.at), NULL);
	}
}

int git_list(const struct git *git, const char *const *args, struct strings *items,
	     struct error *err)
{
	scoped(buffer) output = { 0 };
	if (ask(git, args, &output, err) < 0)
		return -1;
	split_at_nuls(buffer_bytes(&output), items);
	return 0;
}

int git_feed(const struct git *git, const char *const *args, const struct strings *items,
	     struct error *err)
{
	if (!items->count)
		return 0;
	scoped(buffer) input = { 0 };
	for (size_t i = 0; i < items->count; i++)
		buffer_add(&input, bytes_of(items->items[i], strlen(items->items[i]) + 1));
	return git_run(git, args, buffer_bytes(&input), NULL, err);
}

bool oid_parse(const char *text, struct oid *oid)
{
	size_t length = strlen(text);
	if (length != 0 && length != 40 && length != 64)
		return false;
	return text_made_of(text, LOWER_HEX, 0, length) && text_copy(oid->hex, text);
}

int git_oid(const struct git *git, const char *const *args, struct oid *oid, struct error *err)
{
	struct path line;
	if (git_line(git, args, &line, err) < 0)
		return -1;
	if (!oid_parse(line.text, oid))
		return error_set(err, ERR_INTERNAL, "git %s printed no object's name",
				 subcommand_of(args));
	return 0;
}

int git_commit_of(const struct git *git, const char *name, struct oid *commit, struct error *err)
{
	*commit = (struct oid){ 0 };
	if (!*name)
		return 0;
	struct path peeled = path_of("%s^{commit}", name);
	return git_oid(git, STRINGS("rev-parse", "-q", "--verify", "--end-of-options", peeled.text),
		       commit, err);
}

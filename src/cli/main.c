/* airlock: the server and its client. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>

#include "base/fiber.h"
#include "cli/catalogue.h"
#include "cli/commands.h"
#include "cli/connect.h"
#include "cli/help.h"
#include "command/print.h"
#include "server/commands.h"

static int doctor_main(char **argv)
{
	return doctor_run(argv, connect_to_server);
}

// clang-format off
static const struct command commands[] = {
	{ NULL,   "serve",   serve_main,       "Run the server (as root)", true },
	{ NULL,   "doctor",  doctor_main,      "Check this machine, and say which isolation is in force", true },
	{ NULL,   "run",     run_main,         "Run a command in a new sandbox, then delete it" },
	{ NULL,   "create",  create_main,      "Create a sandbox and print its id" },
	{ NULL,   "exec",    exec_main,        "Run a command in a sandbox" },
	{ NULL,   "shell",   shell_main,       "Open a shell in a sandbox" },
	{ NULL,   "attach",  attach_main,      "Go back to a terminal" },
	{ NULL,   "cp",      cp_main,          "Copy files to or from a sandbox" },
	{ NULL,   "port-forward", port_forward_main, "Make a sandbox's ports local" },
	{ NULL,   "ls",      ls_main,          "List sandboxes" },
	{ NULL,   "ps",      ls_main },
	{ NULL,   "list",    ls_main },
	{ NULL,   "rm",      rm_main,          "Delete sandboxes" },
	{ NULL,   "pause",   pause_main,       "Freeze sandboxes in memory" },
	{ NULL,   "suspend", suspend_main,     "Save sandboxes to disk and free their memory" },
	{ NULL,   "wake",    wake_main,        "Let paused or suspended sandboxes run on" },
	{ NULL,   "resume",  wake_main },
	{ NULL,   "stop",    stop_main,        "End sandboxes' processes and keep their disks" },
	{ NULL,   "kill",    kill_main,        "Stop sandboxes without flushing their disks" },
	{ NULL,   "start",   start_main,       "Boot stopped sandboxes from their disks" },
	{ NULL,   "fork",    fork_main,        "Make running copies of a sandbox" },
	{ NULL,   "rollback", rollback_main,   "Put a sandbox back as it was in a snapshot" },
	{ NULL,   "stats",   stats_main,       "Show what a sandbox uses" },
	{ NULL,   "events",  events_main,      "Show what has happened to a sandbox" },
	{ NULL,   "logs",    logs_main,        "Print a sandbox's console" },
	{ "snapshot", "create",   snapshot_create_main,   "Save a sandbox while it runs on" },
	{ "snapshot", "schedule", snapshot_schedule_main, "Do so periodically" },
	{ "snapshot", "ls",       snapshot_ls_main,       "List snapshots" },
	{ "snapshot", "list",     snapshot_ls_main },
	{ "snapshot", "rm",       snapshot_rm_main,       "Delete snapshots" },
	{ "template", "import",  template_import_main,  "Make a template of a container image" },
	{ "template", "build",   template_build_main,   "Build one from a Dockerfile or a recipe" },
	{ "template", "save",    template_save_main,    "Make one of a sandbox's files" },
	{ "template", "ls",      template_ls_main,      "List templates" },
	{ "template", "list",    template_ls_main },
	{ "template", "inspect", template_inspect_main, "Describe one" },
	{ "template", "set",     template_set_main,     "Set its default size and policy" },
	{ "template", "tag",     template_tag_main,     "Give it another name or tag" },
	{ "template", "rm",      template_rm_main,      "Delete templates or tags" },
	{ "template", "prune",   template_prune_main,   "Empty the build cache" },
	{ "files", "ls",      files_ls_main,      "List a folder in a sandbox" },
	{ "files", "stat",    files_stat_main,    "Describe a file" },
	{ "files", "cat",     files_cat_main,     "Print a file" },
	{ "files", "write",   files_write_main,   "Write standard input to a file" },
	{ "files", "mkdir",   files_mkdir_main,   "Make a folder" },
	{ "files", "rm",      files_rm_main,      "Remove a file or folder" },
	{ "files", "mv",      files_mv_main,      "Rename one" },
	{ "files", "watch",   files_watch_main,   "Print changes as they happen" },
	{ "files", "track",   files_track_main,   "Record changes for later" },
	{ "files", "changed", files_changed_main, "List the recorded changes" },
	{ "files", "untrack", files_untrack_main, "Stop recording" },
	{ "port", "open",    port_open_main,   "Make a port public and print its URL" },
	{ "port", "close",   port_close_main,  "Let nobody reach it" },
	{ "port", "ls",      port_ls_main,     "List opened and closed ports" },
	{ "sessions", "ls",  sessions_ls_main, "List a sandbox's sessions" },
	{ "sessions", "rm",  sessions_rm_main, "Revoke sessions" },
	{ "policy", "get",   policy_get_main,   "Print a sandbox's network policy" },
	{ "policy", "set",   policy_set_main,   "Replace it" },
	{ "policy", "allow", policy_allow_main, "Add hosts to it" },
	{ "policy", "reset", policy_reset_main, "Go back to the template's" },
	{ "secret", "set",   secret_set_main,   "Store or rotate a secret" },
	{ "secret", "ls",    secret_ls_main,    "List secrets" },
	{ "secret", "list",  secret_ls_main },
	{ "secret", "rm",    secret_rm_main,    "Revoke secrets" },
	{ NULL,   "audit",   audit_main,       "Show what sandboxes were allowed and denied" },
	{ NULL,   "mcp",     mcp_main,         "Give an agent sandboxes, over the Model Context Protocol" },
	{ NULL,   "e2b-env", e2b_env_main,     "Print the variables that point E2B's SDKs here" },
	{ NULL,   "e2b-template", e2b_template_main, "Build one of E2B's stock templates" },
	{ "keys", "create",  keys_create_main, "Make an API key" },
	{ "keys", "ls",      keys_ls_main,     "List API keys" },
	{ "keys", "list",    keys_ls_main },
	{ "keys", "revoke",  keys_revoke_main, "Revoke API keys" },
	{ "keys", "rm",      keys_revoke_main },
	{ "orgs", "create",  orgs_create_main, "Make an organisation" },
	{ "orgs", "ls",      orgs_ls_main,     "List organisations" },
	{ "orgs", "list",    orgs_ls_main },
	{ "orgs",     "quota",        orgs_quota_main,        "Show or change what one may have" },
	{ "node",     "ls",           node_ls_main,           "List the nodes of a cluster" },
	{ "node",     "list",         node_ls_main },
	{ "node",     "drain",        node_drain_main,        "Move a node's sandboxes to others" },
	{ "node",     "undrain",      node_undrain_main,      "Place sandboxes on it again" },
	{ "node",     "rm",           node_rm_main,           "Forget lost nodes" },
	{ NULL,       "migrate",      migrate_main,           "Carry this machine into a cluster (as root)", true },
	{ NULL,       "completion",   completion_main,        "Print a shell's completion script" },
	{ NULL,       "__complete",   complete_main },
	{ NULL,       "manual",       manual_main,            "Print the man page", true },
};
// clang-format on

const struct command *command_at(size_t index)
{
	return index < COUNT(commands) ? &commands[index] : NULL;
}

struct invocation {
	const struct command *command;
	char **argv;
};

static int invoke(void *arg)
{
	const struct invocation *invocation = arg;
	return invocation->command->main(invocation->argv);
}

/* A key that is shown only once must not be lost to a full disk in silence. A reader that has had
 * enough, such as `head`, is no failure. */
static int finish_output(int status)
{
	struct pollfd output = { STDOUT_FILENO };
	if (status || (fflush(stdout) == 0 && !ferror(stdout)) || poll(&output, 1, 0) > 0)
		return status;
	fputs("airlock: the output could not be written\n", stderr);
	return 1;
}

static bool asks_for_help(const char *arg)
{
	return text_equal(arg, "--help") || text_equal(arg, "-h") || text_equal(arg, "help");
}

static bool is_group(const char *word)
{
	FOREACH(command, commands)
		if (text_equal(command->group, word))
			return true;
	return false;
}

static const struct command *find_command(const char *group, const char *name)
{
	FOREACH(command, commands) {
		bool is_here = group ? text_equal(command->group, group) : !command->group;
		if (is_here && text_equal(command->name, name))
			return command;
	}
	return NULL;
}

static int dispatch(char **words)
{
	bool wants_help = asks_for_help(*words);
	words += wants_help;
	const char *group = is_group(*words) ? *words++ : NULL;
	if (asks_for_help(*words)) {
		wants_help = true;
		words++;
	}
	if (!*words) {
		help_list_commands(wants_help ? stdout : stderr, group);
		return wants_help ? 0 : EXIT_AIRLOCK;
	}
	const struct command *command = find_command(group, *words);
	if (!command) {
		help_suggest(group, *words);
		return EXIT_AIRLOCK;
	}
	char *only_help[] = { "--help", NULL };
	struct invocation invocation = { command, wants_help ? only_help : words + 1 };
	return finish_output(command->own_loop ? invoke(&invocation)
					       : fiber_run(invoke, &invocation));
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

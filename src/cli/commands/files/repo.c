/* diff, pull and push. */
#include "cli/commands/commands.h"
#include "cli/io/console.h"
#include "cli/io/guest_text.h"
#include "cli/repo/pull.h"
#include "cli/repo/push.h"
#include "cli/requests/connect.h"
#include "cli/requests/step_diff.h"
#include "command/flags.h"
#include "command/print.h"

#define USUAL_MAX_SIZE_MIB 2048

/* A sandbox's repository and, for pull and push, the user's. */
struct pair {
	const char *sandbox, *folder;
	struct client *client;
	struct workspace workspace;
	struct checkout checkout;
	struct workspace_state state;
};

#define FOLDER_ROW(pair) \
	{ "repo", 0, "DIR", "Your checkout (default: the current folder)", .text = &(pair).folder }

static void pair_clear(struct pair *pair)
{
	workspace_state_clear(&pair->state);
	checkout_clear(&pair->checkout);
	client_free(pair->client);
}

static int open_workspace(struct pair *pair, struct error *err)
{
	struct id id;
	pair->client = connect_to_sandbox(pair->sandbox, &id, err);
	if (!pair->client)
		return -1;
	return workspace_open(&pair->workspace, pair->client, id.text, err);
}

static int open_both(struct pair *pair, struct error *err)
{
	if (checkout_open(&pair->checkout, pair->folder ?: ".", err) < 0)
		return -1;
	if (open_workspace(pair, err) < 0)
		return -1;
	if (workspace_read_state(&pair->workspace, &pair->state, err) < 0)
		return -1;
	if (pair->folder)
		return 0;
	return workspace_check_origin(&pair->state, &pair->checkout.git, err);
}

struct diff {
	struct pair pair;
	bool stat, name_status, raw;
	char **paths;
	struct step_diff steps;
};

static void diff_clear(struct diff *diff)
{
	pair_clear(&diff->pair);
}

static int print_safely(const struct diff *diff, const char *const *args, struct error *err)
{
	bool is_seen = isatty(STDOUT_FILENO);
	struct guest_text text = { stdout, is_seen && !own_variable("NO_COLOR") };
	struct byte_sink sink = guest_text_sink(&text);
	int result = workspace_call(&diff->pair.workspace, args, NULL, &sink, err);
	guest_text_end(&text);
	if (text.has_replaced)
		print_warning("control characters are shown as ?; --raw keeps them");
	return result;
}

static int diff_step(void *arg, struct error *err)
{
	struct diff *diff = arg;
	if (diff->raw && isatty(STDOUT_FILENO))
		return error_set(err, ERR_INVALID, "--raw is for a file or a pipe, not a terminal");
	if (open_workspace(&diff->pair, err) < 0)
		return -1;
	scoped(strings) args = { 0 };
	strings_add(&args, "diff");
	if (diff->stat)
		strings_add(&args, "--stat");
	if (diff->name_status)
		strings_add(&args, "--name-status");
	if (diff->raw)
		strings_add(&args, "--binary");
	strings_add(&args, "--");
	strings_add_all(&args, (const char *const *)diff->paths);
	if (!diff->raw)
		return print_safely(diff, (const char *const *)args.items, err);
	struct byte_sink sink = sink_of_fd(&(int){ STDOUT_FILENO });
	return workspace_call(&diff->pair.workspace, (const char *const *)args.items, NULL, &sink,
			      err);
}

static int diff_between_steps(void *arg, struct error *err)
{
	struct diff *diff = arg;
	diff->steps.paths = (const char *const *)diff->paths;
	diff->steps.lists_only = diff->name_status;
	return step_diff_print(diff->pair.sandbox, &diff->steps, err);
}

int diff_main(char **argv)
{
	scoped(diff) diff = { 0 };
	const struct flag own[] = {
		{ "stat", 0, NULL, "Only count the changed lines", .on = &diff.stat },
		{ "name-status", 0, NULL, "Only list the changed files", .on = &diff.name_status },
		{ "raw", 0, NULL, "Print an exact patch, for `git apply`", .on = &diff.raw },
		{ "from", 0, "STEP", "Compare with this step of its history",
		  .text = &diff.steps.from },
		{ "to", 0, "STEP", "And with this one (default: the present)",
		  .text = &diff.steps.to },
		{ "json", 0, NULL, "Print JSON, with --from", .on = &diff.steps.json },
		{ 0 },
	};
	const struct usage usage = {
		.synopsis = "diff [FLAG...] SANDBOX [PATH...]",
		.about = "Shows what has changed in a sandbox's repository since --repo put it "
			 "there,\n"
			 "committed or not. With --from, it compares all files of a recorded "
			 "sandbox.",
		.tables = { own },
		.min_operands = 1,
		.max_operands = UNLIMITED,
	};
	flags_parse(&usage, argv);
	diff.pair.sandbox = argv[0];
	diff.paths = argv + 1;
	if (diff.steps.from && (diff.stat || diff.raw))
		exit_with_usage(&usage, "--from goes with neither --stat nor --raw");
	if (diff.steps.from)
		return console_run_command(diff_between_steps, &diff);
	if (diff.steps.to || diff.steps.json)
		exit_with_usage(&usage, "--to and --json go with --from");
	return console_run_command(diff_step, &diff);
}

struct pull_command {
	struct pair pair;
	const char *branch;
	uint64_t max_mib;
};

static void pull_command_clear(struct pull_command *command)
{
	pair_clear(&command->pair);
}

static int pull_step(void *arg, struct error *err)
{
	struct pull_command *command = arg;
	struct pair *pair = &command->pair;
	if (open_both(pair, err) < 0)
		return -1;
	json_auto_t *sandbox = NULL;
	struct path route = path_of("/v1/sandboxes/%s", pair->workspace.sandbox.text);
	if (client_get(pair->client, route.text, &sandbox, err) < 0)
		return -1;
	struct path usual =
		pull_usual_branch(json_get_text(sandbox, "name"), pair->workspace.sandbox.text);
	struct pull pull = { &pair->workspace, &pair->checkout, command->branch ?: usual.text,
			     MIB(command->max_mib) };
	return pull_work(&pull, &pair->state, err);
}

int pull_main(char **argv)
{
	scoped(pull_command) command = { .max_mib = USUAL_MAX_SIZE_MIB };
	const struct flag own[] = {
		FOLDER_ROW(command.pair),
		{ "branch", 'b', "NAME", "The branch (default: airlock/ and the sandbox's name)",
		  .text = &command.branch },
		{ "max-size", 0, "SIZE", "The most that the sandbox may send (default: 2G)",
		  .mib = &command.max_mib },
		{ 0 },
	};
	const struct usage usage = {
		.synopsis = "pull [FLAG...] SANDBOX",
		.about = "Brings a sandbox's commits, and its uncommitted work as one more, to a "
			 "local\n"
			 "branch. Your files, your index and your other branches stay as they are.",
		.tables = { own },
		.min_operands = 1,
		.max_operands = 1,
	};
	flags_parse(&usage, argv);
	command.pair.sandbox = argv[0];
	return console_run_command(pull_step, &command);
}

struct push_command {
	struct pair pair;
	const char *revision;
};

static void push_command_clear(struct push_command *command)
{
	pair_clear(&command->pair);
}

static int push_step(void *arg, struct error *err)
{
	struct push_command *command = arg;
	struct pair *pair = &command->pair;
	if (open_both(pair, err) < 0)
		return -1;
	return push_commits(&pair->workspace, &pair->state, &pair->checkout, command->revision,
			    err);
}

int push_main(char **argv)
{
	scoped(push_command) command = { 0 };
	const struct usage usage = {
		.synopsis = "push [FLAG...] SANDBOX [BRANCH]",
		.about = "Sends your newer commits into a sandbox, by default those of HEAD, and "
			 "merges\n"
			 "them there. If they conflict with its work, they only arrive, as "
			 "host/BRANCH.",
		.tables = { FLAGS(FOLDER_ROW(command.pair)) },
		.min_operands = 1,
		.max_operands = 2,
	};
	int count = flags_parse(&usage, argv);
	command.pair.sandbox = argv[0];
	command.revision = count > 1 ? argv[1] : NULL;
	return console_run_command(push_step, &command);
}

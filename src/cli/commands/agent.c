/* agent: one command from a checkout to a coding agent at work in a sandbox. */
#include <stdio.h>

#include "base/alloc.h"
#include "cli/agents/sandbox.h"
#include "cli/commands/commands.h"
#include "cli/io/guest_text.h"
#include "cli/repo/workspace.h"
#include "cli/requests/connect.h"
#include "cli/requests/execution.h"
#include "command/print.h"

#define FILES_LISTED "--stat-count=20"

struct agent_command {
	struct sandbox_flags flags;
	struct repo_flags repo;
	const char *from;
	char **arguments; /* for the agent */
	struct agent agent;
	struct late_mounts mounts;
	struct agent_sandbox sandbox;
};

static void agent_command_clear(struct agent_command *command)
{
	late_mounts_clear(&command->mounts);
	client_free(command->sandbox.client);
	agent_clear(&command->agent);
	repo_flags_clear(&command->repo);
	sandbox_flags_clear(&command->flags);
}

static bool shapes_sandbox(const struct agent_command *command)
{
	const struct sandbox_flags *flags = &command->flags;
	if (command->from || command->repo.includes.count || flags->record)
		return true;
	if (flags->size.vcpu || flags->size.memory_mib || flags->size.disk_mib)
		return true;
	return flags->env.count || flags->volumes.count;
}

static int open_step(void *arg, struct error *err)
{
	struct agent_command *command = arg;
	struct agent_sandbox *sandbox = &command->sandbox;
	bool has_flags = shapes_sandbox(command);
	if (agent_sandbox_open(sandbox, err) < 0)
		return -1;
	if (has_flags && !sandbox->is_new)
		print_warning("flags for its size, template, files, volumes, variables and "
			      "recording need --new");
	const struct folder_destination destination = { sandbox->client, sandbox->id };
	return late_mounts_make(&command->mounts, &destination, err);
}

static bool runs_agent(const struct agent_command *command, const json_t *terminal)
{
	const struct agent_sandbox *sandbox = &command->sandbox;
	struct path route = path_of("/v1/sandboxes/%s/processes/%s", sandbox->id.text,
				    json_get_text(terminal, "id") ?: "");
	json_auto_t *process = NULL;
	client_get(sandbox->client, route.text, &process, &(struct error){ 0 });
	const json_t *program = json_array_get(json_object_get(process, "command"), 0);
	bool is_running = !json_get_text(process, "ended_at");
	return is_running &&
	       text_equal(json_string_value(program), command->agent.command.items[0]);
}

/* Sets `session` to the agent's terminal, if the user has detached from it. */
static int find_detached(const struct agent_command *command, json_t **session, struct error *err)
{
	const struct agent_sandbox *sandbox = &command->sandbox;
	struct path route = path_of("/v1/sandboxes/%s/sessions?kind=terminal", sandbox->id.text);
	json_auto_t *terminals = NULL;
	if (client_list(sandbox->client, route.text, &terminals, err) < 0)
		return -1;
	for (size_t i = 0; i < json_array_size(terminals); i++) {
		json_t *each = json_array_get(terminals, i);
		if (text_equal(json_get_text(each, "state"), "open") && runs_agent(command, each))
			json_replace(session, each);
	}
	return 0;
}

static int run_agent(struct agent_command *command)
{
	const struct agent_sandbox *sandbox = &command->sandbox;
	scoped(command_flags) flags = {
		.tty = isatty(STDIN_FILENO) && isatty(STDOUT_FILENO),
		.announces_questions = true,
	};
	/* An agent reads its input to the end, which a terminal that it does not own never has. */
	flags.console.forward_stdin = flags.tty || !isatty(STDIN_FILENO);
	struct error err;
	json_auto_t *session = NULL;
	if (flags.tty && !*command->arguments && find_detached(command, &session, &err) < 0)
		return fail(&err, EXIT_AIRLOCK);
	if (session)
		return attach_and_ask(sandbox->client, session);

	scoped(strings) argv = { 0 };
	strings_add_all(&argv, (const char *const *)command->agent.command.items);
	strings_add_all(&argv, (const char *const *)command->arguments);
	json_auto_t *body = command_body(&flags, argv.items, &err);
	if (!body)
		return fail(&err, EXIT_AIRLOCK);
	return execute(sandbox->client, sandbox->id.text, body, &flags);
}

static int summary_step(void *arg, struct error *err)
{
	const struct agent_sandbox *sandbox = arg;
	struct workspace workspace;
	if (workspace_open(&workspace, sandbox->client, sandbox->id.text, err) < 0)
		return -1;
	struct guest_text text = { stderr };
	struct byte_sink sink = guest_text_sink(&text);
	int result = workspace_call(&workspace, STRINGS("diff", "--stat", FILES_LISTED), NULL,
				    &sink, err);
	guest_text_end(&text);
	if (result == 0 && !text.has_printed)
		fputs("airlock: no file has changed\n", stderr);
	return result;
}

static void print_summary(struct agent_sandbox *sandbox)
{
	struct error err;
	int signal_number = 0;
	if (console_run_step(summary_step, sandbox, &signal_number, &err) < 0 && !signal_number)
		print_warning("cannot tell what has changed: %s", err.text);
	bool is_plain = text_made_of(sandbox->name.text, LETTERS DIGITS "._-", 1, SIZE_MAX);
	const char *name = is_plain ? sandbox->name.text : sandbox->id.text;
	fprintf(stderr,
		"\n  airlock diff %s    # shows the changes\n"
		"  airlock pull %s    # brings them to a branch\n"
		"  airlock rm %s      # deletes the sandbox\n",
		name, name, name);
}

/* Ends `argv` at the first "--", and returns what follows it. */
static char **split_arguments(char **argv)
{
	while (*argv && !text_equal(*argv, "--"))
		argv++;
	if (*argv)
		*argv++ = NULL;
	return argv;
}

static char *describe_command(void)
{
	scoped(strings) names = { 0 };
	scoped(buffer) list = { 0 };
	agent_list_names(&names);
	for (size_t i = 0; i < names.count; i++)
		buffer_printf(&list, " %s", names.items[i]);
	return xformat("Runs a coding agent on a copy of a git checkout, by default this one. The "
		       "sandbox may\n"
		       "reach the agent's API, with a key that it never sees, and asks about any "
		       "other host.\n"
		       "Run again, it goes back to the same sandbox. Each ARG goes to the agent.\n"
		       "The agents are:%s",
		       buffer_text(&list));
}

int agent_main(char **argv)
{
	scoped(agent_command)
		command = { .flags.policy.ask = true, .arguments = split_arguments(argv) };
	struct agent_sandbox *sandbox = &command.sandbox;
	// clang-format off
	const struct flag own[] = {
		{ "new", 0, NULL, "Make another sandbox, and keep the earlier one", .on = &sandbox->wants_new },
		{ "name", 0, "NAME", "The same, with this name", .text = &command.flags.name },
		{ "rebuild", 0, NULL, "The same, with the agent's newest release", .on = &sandbox->rebuilds },
		{ "from", 0, "IMAGE|TEMPLATE", "Install the agent on this one", .text = &command.from },
		INCLUDE_ROW(command.repo),
		{ "env", 'e', "NAME[=VALUE]", "Set a variable, or pass yours on", .list = &command.flags.env },
		VOLUME_FLAG(command.flags.volumes),
		RECORD_ROWS(command.flags),
		{ "cpus", 0, "N", "Virtual CPUs (default: 2)", .number = &command.flags.size.vcpu },
		{ "memory", 'm', "SIZE", "Memory (default: 4G)", .mib = &command.flags.size.memory_mib },
		{ "disk", 0, "SIZE", "Writable disk (default: 20G)", .mib = &command.flags.size.disk_mib },
		{ 0 },
	};
	// clang-format on
	auto_free char *about = describe_command();
	const struct usage usage = {
		.synopsis = "agent [FLAG...] NAME [DIR] [-- ARG...]",
		.about = about,
		.tables = { own, POLICY_FLAGS(command.flags.policy) },
		.min_operands = 1,
		.max_operands = 2,
	};
	command.repo.folder = flags_parse(&usage, argv) > 1 ? argv[1] : ".";

	struct error err;
	if (agent_read(&command.agent, argv[0], &err) < 0)
		return fail(&err, EXIT_AIRLOCK);
	command.agent.from = command.from ?: command.agent.from;
	sandbox->agent = &command.agent;
	sandbox->flags = &command.flags;
	sandbox->repo = &command.repo;
	sandbox->wants_new |= sandbox->rebuilds || command.flags.name;
	sandbox->client = connect_to_server(&err);
	if (!sandbox->client || late_mounts_take(&command.mounts, &command.flags.volumes, &err) < 0)
		return fail(&err, EXIT_AIRLOCK);

	console_catch_signals();
	int signal_number = 0;
	int result = console_run_step(open_step, &command, &signal_number, &err);
	if (signal_number)
		return 128 + signal_number;
	if (result < 0)
		return fail(&err, EXIT_AIRLOCK);
	int status = run_agent(&command);
	print_summary(sandbox);
	return status;
}

/* ssh, ssh-config and ssh-proxy. The user's OpenSSH talks to guest/tools/ssh-server through a
 * command's standard input and output. */
#include <stdio.h>

#include "base/alloc.h"
#include "base/subprocess.h"
#include "cli/commands/commands.h"
#include "cli/requests/connect.h"
#include "cli/requests/execution.h"
#include "cli/requests/guest_command.h"
#include "command/print.h"
#include "server/installed_files.h"
#include "wire/agent_protocol.h"

#define DOMAIN ".airlock"
#define USUAL_LOGIN "airlock-default" /* stands for the template's user */
#define LOGIN_ALPHABET LETTERS DIGITS "._-"
#define EXIT_SSH 255

/* The API authenticates both ends, so keys and known hosts have no part. A guest must not get to
 * use the user's SSH agent or display. */
static const char *const settings[] = {
	("User " USUAL_LOGIN), "StrictHostKeyChecking no", "UserKnownHostsFile /dev/null",
	"CheckHostIP no",      "LogLevel ERROR",           "PreferredAuthentications none",
	"IdentityAgent none",  "ForwardAgent no",          "ForwardX11 no",
};

/* ssh expands % in it, and then gives it to a shell. */
static char *proxy_setting(void)
{
	scoped(buffer) quoted = { 0 };
	struct path program = own_program();
	for (const char *at = program.text; *at; at++) {
		if (*at == '\'')
			buffer_add_text(&quoted, "'\\''");
		else if (*at == '%')
			buffer_add_text(&quoted, "%%");
		else
			buffer_add(&quoted, bytes_of(at, 1));
	}
	return xformat("ProxyCommand '%s' ssh-proxy -- '%%r' '%%n'", buffer_text(&quoted));
}

int ssh_config_main(char **argv)
{
	const struct usage usage = {
		.synopsis = "ssh-config",
		.about = "Prints the lines for ~/.ssh/config that make NAME" DOMAIN
			 " a host for ssh, scp, sftp,\n"
			 "rsync and editors. Put them above any `Host *`.",
	};
	flags_parse(&usage, argv);
	auto_free char *proxy = proxy_setting();
	printf("Host *" DOMAIN "\n    %s\n", proxy);
	FOREACH(setting, settings)
		printf("    %s\n", *setting);
	return 0;
}

static int check_login(const char *login, struct error *err)
{
	if (!text_made_of(login, LOGIN_ALPHABET, 1, 64))
		return error_set(err, ERR_INVALID, "'%s' is not a user's name or number", login);
	return 0;
}

struct ssh_flags {
	const char *user;
	bool tty, no_command;
	struct strings local, remote, dynamic;
};

static void ssh_flags_clear(struct ssh_flags *flags)
{
	strings_clear(&flags->local);
	strings_clear(&flags->remote);
	strings_clear(&flags->dynamic);
}

static void add_each(struct strings *args, const char *option, const struct strings *values)
{
	for (size_t i = 0; i < values->count; i++)
		strings_add_all(args, STRINGS(option, values->items[i]));
}

/* The user's own configuration is left out, since it is meant for hosts that they trust. */
static void add_options(const struct ssh_flags *flags, struct strings *args)
{
	auto_free char *proxy = proxy_setting();
	strings_add_all(args, STRINGS("-F", "none", "-l", flags->user, "-o", proxy));
	FOREACH(setting, settings)
		strings_add_all(args, STRINGS("-o", *setting));
	add_each(args, "-L", &flags->local);
	add_each(args, "-R", &flags->remote);
	add_each(args, "-D", &flags->dynamic);
	if (flags->tty)
		strings_add(args, "-t");
	if (flags->no_command)
		strings_add(args, "-N");
}

int ssh_main(char **argv)
{
	scoped(ssh_flags) flags = { .user = USUAL_LOGIN };
	// clang-format off
	const struct flag own[] = {
		{ "user", 'u', "USER", "Whom to log in as (default: the template's user)", .text = &flags.user },
		{ "tty", 't', NULL, "Give the command a terminal", .on = &flags.tty },
		{ "local", 'L', "PORT:HOST:PORT", "Forward a local port into the sandbox", .list = &flags.local },
		{ "remote", 'R', "PORT:HOST:PORT", "Forward a port of the sandbox to this side", .list = &flags.remote },
		{ "dynamic", 'D', "PORT", "Serve SOCKS through the sandbox", .list = &flags.dynamic },
		{ "no-command", 'N', NULL, "Only forward ports", .on = &flags.no_command },
		{ 0 },
	};
	// clang-format on
	const struct usage usage = {
		.synopsis = "ssh [FLAG...] SANDBOX [COMMAND [ARG...]]",
		.about = "Runs your ssh on a sandbox, which needs no server, open port or key for "
			 "it.",
		.tables = { own },
		.min_operands = 1,
		.max_operands = UNLIMITED,
		.command_at = 2,
	};
	flags_parse(&usage, argv);
	struct error err;
	struct id id;
	if (check_login(flags.user, &err) < 0)
		return fail(&err, EXIT_SSH);
	owned(client) client = connect_to_sandbox(argv[0], &id, &err);
	if (!client)
		return fail(&err, EXIT_SSH);

	scoped(strings) args = { 0 };
	strings_add(&args, "ssh");
	add_options(&flags, &args);
	strings_add(&args, "--");
	strings_add(&args, "%s" DOMAIN, id.text);
	strings_add_all(&args, (const char *const *)argv + 1);
	execvp("ssh", args.items);
	error_sys(&err, "run ssh, which OpenSSH's client package has");
	return fail(&err, EXIT_SSH);
}

/* ssh keeps the first value that it reads, so a `Host *` above our lines overrides them. */
static int check_user_config(const char *host, struct error *err)
{
	struct path ssh;
	scoped(buffer) config = { 0 };
	if (!program_find("ssh", &ssh))
		return 0;
	if (subprocess_ask(STRINGS(ssh.text, "-GT", "--", host), "", &config, err) < 0)
		return -1;
	const char *text = buffer_text(&config);
	bool is_in_use = strstr(text, " ssh-proxy ");
	bool keeps_agent =
		strstr(text, "\nforwardagent no\n") || strstr(text, "\nidentityagent none\n");
	bool names_agent = strstr(text, "\nforwardagent /") || strstr(text, "\nforwardagent $");
	if (!is_in_use || (keeps_agent && !names_agent && strstr(text, "\nforwardx11 no\n")))
		return 0;
	return error_set(
		err, ERR_FORBIDDEN,
		"your ssh configuration would let the sandbox use your SSH agent or display; "
		"move the lines of `airlock ssh-config` above any `Host *`");
}

static struct path sandbox_of_host(const char *host)
{
	const char *last_dot = strrchr(host, '.');
	size_t length = text_equal(last_dot, DOMAIN) ? (size_t)(last_dot - host) : strlen(host);
	return path_of("%.*s", (int)length, host);
}

int ssh_proxy_main(char **argv)
{
	const struct usage usage = {
		.synopsis = "ssh-proxy LOGIN HOST",
		.about = "Speaks SSH on standard input and output. `airlock ssh-config` has ssh "
			 "run it.",
		.min_operands = 2,
		.max_operands = 2,
	};
	flags_parse(&usage, argv);
	const char *login = argv[0], *host = argv[1];
	struct error err;
	if (check_login(login, &err) < 0 || check_user_config(host, &err) < 0)
		return fail(&err, EXIT_AIRLOCK);
	scoped(command_flags) flags = {
		.user = text_equal(login, USUAL_LOGIN) ? NULL : login,
		.console = { .forward_stdin = true, .errors_are_text = true },
		.never_asks = true,
	};
	char **server = (char **)STRINGS(GUEST_SSH_SERVER, login);
	int status = execute_in(sandbox_of_host(host).text, server, &flags);
	if (status == EXIT_NOT_FOUND)
		print_warning(LACKS_TOOLS);
	return status;
}

/* Writes the man page, from the tables that make the help. */
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/command_table.h"
#include "command/print.h"
#include "server/data_dir.h"

static const char opening[] =
	".TH AIRLOCK 1 \"\" \"Airlock " AIRLOCK_VERSION "\" \"User Commands\"\n.ad l\n.nh\n"
	".SH NAME\nairlock \\- run untrusted code in microVMs\n"
	".SH SYNOPSIS\n.B airlock\n.I COMMAND\n[\\fIFLAG\\fR...]\n.br\n.B airlock \\-\\-version\n"
	".SH DESCRIPTION\n"
	"Airlock gives each task a virtual machine of its own, and controls from outside where it\n"
	"may connect and which secrets it may use.\n"
	"\\fBairlock serve\\fR is the server, and most other commands are its clients.\n"
	"A \\fISANDBOX\\fR is an id, five or more characters from its start or end, or a name.\n"
	".SH COMMANDS\n";

static const char closing[] =
	".SH ENVIRONMENT\n"
	".TP\n.BR AIRLOCK_URL \", \" AIRLOCK_TOKEN\n"
	"The server and an API key. Without them, those of this machine's server are used.\n"
	".TP\n.B AIRLOCK_CA_FILE\nThe certificates to trust for HTTPS.\n"
	".SH FILES\n"
	".TP\n.I " DEFAULT_DATA_DIR "\nAll that the server keeps, with the first admin key in\n"
	".IR " TOKEN_FILE " .\n"
	".TP\n.I /etc/default/airlock\nThe service's flags, as variables.\n"
	".SH EXIT STATUS\n"
	"That of the command, for \\fBrun\\fR and \\fBexec\\fR; or 124 after a timeout, 125 if "
	"Airlock\n"
	"failed or was called wrongly, 126 if the program cannot run and 127 if it was not "
	"found.\n";

/* NULL for a character that roff takes as it is. */
static const char *roff_escape(char character)
{
	switch (character) {
	case '-':
		return "\\-";
	case '\\':
		return "\\e";
	case '\'':
		return "\\(aq";
	case '`':
		return "\\(ga";
	case '"':
		return "\\(dq";
	case '\n':
		return "\n\\&";
	default:
		return NULL;
	}
}

static void put_text(const char *before, const char *text, const char *after)
{
	printf("%s\\&", before);
	for (; *text; text++) {
		const char *escape = roff_escape(*text);
		if (escape)
			fputs(escape, stdout);
		else
			putchar(*text);
	}
	fputs(after, stdout);
}

static void put_command(const struct usage *usage)
{
	put_text(".SS \"airlock ", usage->synopsis, "\"\n");
	put_text("", usage->about, "\n");
	if (usage->from_environment)
		put_text("", FLAGS_AS_VARIABLES, "\n");
	FOREACH_FLAG(flag, usage) {
		puts(".TP");
		if (flag->letter)
			printf("\\fB\\-%c\\fR, ", flag->letter);
		put_text("\\fB\\-\\-", flag->name, "\\fR");
		if (flag->value)
			put_text(" \\fI", flag->value, "\\fR");
		put_text("\n", flag->help, "\n");
	}
}

/* command_describe exits, so each command is described by a child. */
static bool put_command_in_child(const struct command *command)
{
	if (fflush(stdout) != 0)
		return false;
	pid_t child = fork();
	if (child < 0)
		return false;
	if (child == 0)
		command_describe(command, put_command);
	int status;
	return waitpid(child, &status, 0) == child && status == 0;
}

int manual_main(char **argv)
{
	flags_parse(&(struct usage){ .synopsis = "manual",
				     .about = "Prints the man page, for `man -l -`." },
		    argv);
	fputs(opening, stdout);
	FOREACH_COMMAND(command)
		if (command->summary && !put_command_in_child(command))
			return EXIT_AIRLOCK;
	return fputs(closing, stdout) < 0;
}

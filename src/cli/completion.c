/* Completion for shells. Their scripts know no command: they ask `airlock __complete`, which prints
 * a line for each word that may come next, with a tab and its meaning. With none, they offer files.
 */
#include <stdio.h>

#include "cli/catalogue.h"
#include "cli/connect.h"
#include "command/print.h"

#define PLAIN_NAME LETTERS DIGITS "._-"

static const struct {
	const char *shell, *script;
} scripts[] = {
	{ "bash",
	  "_airlock() {\n"
	  "\tlocal words\n"
	  "\tread -ra words <<<\"${COMP_LINE:0:COMP_POINT}\"\n"
	  "\t[[ ${COMP_LINE:COMP_POINT-1:1} != ' ' ]] || words+=('')\n"
	  "\tmapfile -t COMPREPLY < <(\"$1\" __complete \"${words[@]:1}\" 2>/dev/null | cut -f1)\n"
	  "}\n"
	  "complete -o default -F _airlock airlock\n" },
	{ "zsh", "#compdef airlock\n"
		 "_airlock() {\n"
		 "\tlocal -a found=(${(f)\"$($words[1] __complete \"${(@)words[2,CURRENT]}\" "
		 "2>/dev/null)\"})\n"
		 "\tfound=(${found/$'\\t'/:})\n"
		 "\tif (($#found)); then _describe airlock found; else _files; fi\n"
		 "}\n"
		 "if [[ $funcstack[1] == _airlock ]]; then _airlock \"$@\"; else compdef _airlock "
		 "airlock; fi\n" },
	{ "fish",
	  "function __airlock_words\n"
	  "\tset -l words (commandline -opc)\n"
	  "\tset -l last (commandline -ct)\n"
	  "\t$words[1] __complete $words[2..-1] \"$last\" 2>/dev/null | string match -r '.+'\n"
	  "\tor __fish_complete_path \"$last\"\n"
	  "end\n"
	  "complete -c airlock -f -a '(__airlock_words)'\n" },
};

int completion_main(char **argv)
{
	flags_parse(&(struct usage){ .synopsis = "completion bash|zsh|fish",
				     .about =
					     "Prints the script that completes commands, flags and "
					     "sandboxes in that shell.",
				     .min_operands = 1,
				     .max_operands = 1 },
		    argv);
	FOREACH(each, scripts)
		if (text_equal(each->shell, argv[0]))
			return fputs(each->script, stdout) < 0;
	struct error err;
	error_set(&err, ERR_INVALID, "the shells are bash, zsh and fish");
	return fail(&err, EXIT_AIRLOCK);
}

static char **typed;      /* after the command's name; the last of them is unfinished */
static const char *begun; /* that one */

static void offer(const char *prefix, const char *word, const char *meaning)
{
	struct path whole = path_of("%s%s", prefix, word);
	if (text_after(whole.text, begun))
		printf("%s\t%s\n", whole.text, meaning);
}

static void offer_commands(const char *group)
{
	const char *last_group = NULL;
	FOREACH_COMMAND(command) {
		bool is_here = group ? text_equal(command->group, group) : !command->group;
		if (is_here && command->summary)
			offer("", command->name, command->summary);
		if (!group && command->group && !text_equal(command->group, last_group))
			offer("", command->group, "A group of commands");
		last_group = command->group;
	}
}

/* A name is another user's text, so only a plain one reaches the shell. */
static void offer_sandboxes(void)
{
	struct error err;
	json_auto_t *sandboxes = NULL;
	owned(client) client = connect_to_server(&err);
	if (!client || client_list(client, "/v1/sandboxes", &sandboxes, &err) < 0)
		return;
	for (size_t i = 0; i < json_array_size(sandboxes); i++) {
		const json_t *sandbox = json_array_get(sandboxes, i);
		const char *name = json_get_text(sandbox, "name");
		if (!text_made_of(name, PLAIN_NAME, 1, 128) || *name == '-' ||
		    !text_after(name, begun))
			name = json_get_text(sandbox, "id");
		if (text_made_of(name, PLAIN_NAME, 1, 128))
			offer("", name, "A sandbox");
	}
}

static bool awaits_value(const struct usage *usage, const char *word)
{
	FOREACH_FLAG(flag, usage)
		if (word[1] == '-'
			    ? text_equal(word + 2, flag->name)
			    : flag->letter && strchr(word, flag->letter) == word + strlen(word) - 1)
			return flag->value;
	return false;
}

/* Of the finished words; -1 if the next is a flag's value, or belongs to the guest's command. */
static int count_operands(const struct usage *usage)
{
	int operands = 0;
	bool is_value = false;
	for (char **word = typed; word[1]; word++) {
		bool is_flag = !is_value && **word == '-' && (*word)[1];
		operands += !is_value && !is_flag;
		if (text_equal(*word, "--") || (operands && operands == usage->command_at))
			return -1;
		is_value = is_flag && awaits_value(usage, *word);
	}
	return is_value ? -1 : operands;
}

static void offer_arguments(const struct usage *usage)
{
	int operands = count_operands(usage);
	if (operands < 0)
		return;
	const char *sandbox = strstr(usage->synopsis, "SANDBOX");
	if (*begun == '-') {
		FOREACH_FLAG(flag, usage)
			offer("--", flag->name, flag->help);
		offer("--", "help", "Describe this command");
	} else if (sandbox && !text_after(sandbox, "SANDBOX:") &&
		   (!operands || text_after(sandbox, "SANDBOX..."))) {
		offer_sandboxes();
	}
}

int complete_main(char **argv)
{
	size_t count = 0;
	while (argv[count])
		begun = argv[count++];
	FOREACH_COMMAND(command) {
		size_t words = command->group ? 2 : 1;
		if (count <= words || command->main == complete_main ||
		    !text_equal(argv[words - 1], command->name) ||
		    (command->group && !text_equal(argv[0], command->group)))
			continue;
		typed = argv + words;
		command_describe(command, offer_arguments);
	}
	if (count == 1 || count == 2)
		offer_commands(count == 2 ? argv[0] : NULL);
	return 0;
}

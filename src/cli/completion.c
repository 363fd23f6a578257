/* Completion for shells. The scripts know no command: they ask `airlock __complete`, which prints a
 * line for each word that may come next, with a tab and its meaning. If it prints nothing, the
 * scripts offer files. */
#include <stdio.h>

#include "cli/command_table.h"
#include "cli/requests/connect.h"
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

static char **typed_words;       /* after the command's name, up to and including the partial one */
static const char *partial_word; /* the word that is being completed */

static void offer(const char *prefix, const char *word, const char *meaning)
{
	struct path whole = path_of("%s%s", prefix, word);
	if (text_after(whole.text, partial_word))
		printf("%s\t%s\n", whole.text, meaning);
}

static void offer_commands(const char *group)
{
	const char *last_group = NULL;
	FOREACH_COMMAND(command) {
		if (command_is_in(command, group) && command->summary)
			offer("", command->name, command->summary);
		if (!group && command->group && !text_equal(command->group, last_group))
			offer("", command->group, "A group of commands");
		last_group = command->group;
	}
}

/* A sandbox's name is another user's text, so only a plain one reaches the shell. */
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
		    !text_after(name, partial_word))
			name = json_get_text(sandbox, "id");
		if (text_made_of(name, PLAIN_NAME, 1, 128))
			offer("", name, "A sandbox");
	}
}

/* A group of letters, as in -itw, ends with the flag that may take the next word. */
static bool ends_with_flag(const char *word, const struct flag *flag)
{
	if (word[1] == '-')
		return text_equal(word + 2, flag->name);
	return flag->letter && strchr(word, flag->letter) == word + strlen(word) - 1;
}

static bool awaits_value(const struct usage *usage, const char *word)
{
	FOREACH_FLAG(flag, usage)
		if (ends_with_flag(word, flag))
			return flag->value != NULL;
	return false;
}

/* Counts the operands before the partial word. Returns -1 if that word is a flag's value, or
 * belongs to the guest's command. */
static int count_operands(const struct usage *usage)
{
	int operands = 0;
	bool is_value = false;
	for (char **word = typed_words; word[1]; word++) {
		bool is_flag = !is_value && **word == '-' && (*word)[1];
		if (!is_value && !is_flag)
			operands++;
		if (text_equal(*word, "--") || (operands && operands == usage->command_at))
			return -1;
		is_value = is_flag && awaits_value(usage, *word);
	}
	return is_value ? -1 : operands;
}

/* Whether the next operand names a sandbox. The synopsis tells. */
static bool takes_sandbox(const struct usage *usage, int operands)
{
	const char *sandbox = strstr(usage->synopsis, "SANDBOX");
	if (!sandbox || text_after(sandbox, "SANDBOX:"))
		return false;
	return operands == 0 || text_after(sandbox, "SANDBOX...");
}

static void offer_arguments(const struct usage *usage)
{
	int operands = count_operands(usage);
	if (operands < 0)
		return;
	if (*partial_word == '-') {
		FOREACH_FLAG(flag, usage)
			offer("--", flag->name, flag->help);
		offer("--", "help", "Describe this command");
	} else if (takes_sandbox(usage, operands)) {
		offer_sandboxes();
	}
}

int complete_main(char **argv)
{
	size_t count = 0;
	while (argv[count])
		count++;
	if (!count)
		return 0;
	partial_word = argv[count - 1];

	const char *group = count > 1 && command_group_exists(argv[0]) ? argv[0] : NULL;
	size_t name_at = group ? 1 : 0;
	if (count == name_at + 1) {
		offer_commands(group);
		return 0;
	}
	const struct command *command = command_find(group, argv[name_at]);
	if (!command || command->main == complete_main)
		return 0;
	typed_words = argv + name_at + 1;
	command_describe(command, offer_arguments);
}

#include "command/flags.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "command/print.h"

static void print_help(const struct usage *usage)
{
	printf("Usage: airlock %s\n\n%s\n\n", usage->synopsis, usage->about);
	FOREACH_FLAG(flag, usage) {
		char letter[4] = "", left[64];
		if (flag->letter)
			text_print(letter, "-%c,", flag->letter);
		text_print(left, "%-3s --%s %s", letter, flag->name,
			   flag->value ? flag->value : "");
		printf("  %-30s %s\n", left, flag->help);
	}
	if (usage->from_environment)
		puts("\n" FLAGS_AS_VARIABLES);
}

static usage_reader *read_usage = print_help;

void flags_divert_help(usage_reader *read)
{
	read_usage = read;
}

static _Noreturn void show_help(const struct usage *usage)
{
	read_usage(usage);
	exit(0);
}

_Noreturn void exit_with_usage(const struct usage *usage, const char *format, ...)
{
	struct error err = { 0 };
	va_list args;
	va_start(args, format);
	vsnprintf(err.text, sizeof(err.text), format, args);
	va_end(args);
	report_error(&err);
	fprintf(stderr, "Usage: airlock %s\nAdd --help for more.\n", usage->synopsis);
	exit(EXIT_AIRLOCK);
}

static bool read_mib(const char *text, uint64_t *mib)
{
	char digits[10];
	size_t length = strspn(text, DIGITS);
	if (!text_print(digits, "%.*s", (int)length, text) || !text_to_u64(digits, mib))
		return false;
	const char *unit = text + length;
	if (text_among_any_case(unit, STRINGS("t", "tb", "tib"))) {
		*mib *= (uint64_t)1024 * 1024;
		return true;
	}
	if (text_among_any_case(unit, STRINGS("g", "gb", "gib"))) {
		*mib *= 1024;
		return true;
	}
	return text_among_any_case(unit, STRINGS("", "m", "mb", "mib"));
}

static bool read_switch(const char *text, bool *on)
{
	*on = text_among_any_case(text, STRINGS("1", "true"));
	return *on || text_among_any_case(text, STRINGS("0", "false"));
}

static bool read_number(const char *text, uint64_t *number)
{
	return text_to_u64(text, number) && *number <= UINT32_MAX;
}

static void store(const struct usage *usage, const struct flag *flag, const char *value)
{
	if (flag->on && !read_switch(value, flag->on))
		exit_with_usage(usage, "--%s is true or false, not '%s'", flag->name, value);
	if (flag->text)
		*flag->text = value;
	if (flag->list)
		strings_add(flag->list, "%s", value);
	if (flag->number && !read_number(value, flag->number))
		exit_with_usage(usage, "--%s takes a number, not '%s'", flag->name, value);
	if (flag->mib && !read_mib(value, flag->mib))
		exit_with_usage(usage, "--%s takes a size such as 512M or 2G, not '%s'", flag->name,
				value);
}

const char *own_variable(const char *name)
{
	const char *value = getenv(name);
	return value && *value ? value : NULL;
}

struct path own_config_path(const char *name)
{
	if (own_variable("XDG_CONFIG_HOME"))
		return path_of("%s/%s", own_variable("XDG_CONFIG_HOME"), name);
	return path_of("%s/.config/%s", own_variable("HOME") ?: "", name);
}

static void read_environment(const struct usage *usage)
{
	FOREACH_FLAG(flag, usage) {
		char name[64];
		text_print(name, "AIRLOCK_%s", flag->name);
		for (char *at = name; *at; at++)
			*at = (char)(*at == '-' ? '_' : toupper(*at));
		const char *value = own_variable(name);
		if (value)
			store(usage, flag, value);
	}
}

/* `value` is what was attached to the flag, if anything. Returns the last argument used. */
static char **take_flag(const struct usage *usage, const struct flag *flag, const char *value,
			char **arg)
{
	if (!value && !flag->value)
		value = "true";
	if (!value)
		value = *++arg;
	if (!value)
		exit_with_usage(usage, "--%s needs a value", flag->name);
	store(usage, flag, value);
	return arg;
}

static char **take_long(const struct usage *usage, char **arg)
{
	if (text_equal(*arg, "--help"))
		show_help(usage);
	FOREACH_FLAG(flag, usage) {
		const char *rest = text_after(*arg + 2, flag->name);
		if (rest && (!*rest || *rest == '='))
			return take_flag(usage, flag, *rest ? rest + 1 : NULL, arg);
	}
	exit_with_usage(usage, "unknown flag %s", *arg);
}

static const struct flag *by_letter(const struct usage *usage, char letter)
{
	if (letter == 'h')
		show_help(usage);
	FOREACH_FLAG(flag, usage)
		if (flag->letter == letter)
			return flag;
	exit_with_usage(usage, "unknown flag -%c", letter);
}

static char **take_letters(const struct usage *usage, char **arg)
{
	for (const char *at = *arg + 1; *at; at++) {
		const struct flag *flag = by_letter(usage, *at);
		if (flag->value)
			return take_flag(usage, flag, at[1] ? at + 1 : NULL, arg);
		store(usage, flag, "true");
	}
	return arg;
}

int flags_parse(const struct usage *usage, char **argv)
{
	if (usage->from_environment)
		read_environment(usage);
	int count = 0;
	bool only_operands = false;
	for (char **arg = argv; *arg; arg++) {
		const char *word = *arg;
		if (only_operands || word[0] != '-' || !word[1]) {
			argv[count++] = *arg;
			if (count == usage->command_at)
				only_operands = true;
		} else if (text_equal(word, "--")) {
			only_operands = true;
		} else if (word[1] == '-') {
			arg = take_long(usage, arg);
		} else {
			arg = take_letters(usage, arg);
		}
	}
	argv[count] = NULL;
	if (count < usage->min_operands)
		exit_with_usage(usage, "an argument is missing");
	if (count > usage->max_operands)
		exit_with_usage(usage, "unexpected argument '%s'", argv[usage->max_operands]);
	return count;
}

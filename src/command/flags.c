#include "command/flags.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "command/hints.h"

int fail(const struct error *err, int status)
{
	scoped(buffer) message = { 0 };
	buffer_add_text(&message, err->text);
	hint_add_next_step(err, &message);
	auto_free char *shown = hint_for_cli(buffer_text(&message), NULL);
	text_make_printable(shown);
	fprintf(stderr, "airlock: %s\n", shown);
	return status;
}

void print_warning(const char *format, ...)
{
	char text[1024];
	va_list args;
	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	text_make_printable(text);
	fprintf(stderr, "airlock: warning: %s\n", text);
}

static void print_help(const struct usage *usage)
{
	printf("Usage: airlock %s\n\n%s\n\n", usage->synopsis, usage->about);
	FOREACH_FLAG(flag, usage) {
		char left[64];
		text_print(left, "%c%c%c --%s %s", flag->letter ? '-' : ' ',
			   flag->letter ? flag->letter : ' ', flag->letter ? ',' : ' ', flag->name,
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

PRINTF(2, 3) static _Noreturn void misused(const struct usage *usage, const char *format, ...)
{
	struct error err = { 0 };
	va_list args;
	va_start(args, format);
	vsnprintf(err.text, sizeof(err.text), format, args);
	va_end(args);
	fail(&err, 0);
	fprintf(stderr, "Usage: airlock %s\nAdd --help for more.\n", usage->synopsis);
	exit(EXIT_AIRLOCK);
}

static bool read_mib(const char *text, uint64_t *mib)
{
	char digits[10];
	size_t length = strspn(text, DIGITS);
	if (!text_print(digits, "%.*s", (int)length, text) || !text_to_u64(digits, mib))
		return false;
	static const char *const units[] = { "", "m", "mb", "mib", "g", "gb", "gib" };
	FOREACH(unit, units) {
		if (strcasecmp(text + length, *unit) == 0) {
			*mib *= **unit == 'g' ? 1024 : 1;
			return true;
		}
	}
	return false;
}

static void store(const struct usage *usage, const struct flag *flag, const char *value)
{
	if (flag->on) {
		*flag->on = text_equal(value, "1") || strcasecmp(value, "true") == 0;
		if (!*flag->on && !text_equal(value, "0") && strcasecmp(value, "false") != 0)
			misused(usage, "--%s is true or false, not '%s'", flag->name, value);
	}
	if (flag->text)
		*flag->text = value;
	if (flag->list)
		strings_add(flag->list, "%s", value);
	if (flag->number && (!text_to_u64(value, flag->number) || *flag->number > UINT32_MAX))
		misused(usage, "--%s takes a number, not '%s'", flag->name, value);
	if (flag->mib && !read_mib(value, flag->mib))
		misused(usage, "--%s takes a size such as 512M or 2G, not '%s'", flag->name, value);
}

const char *own_variable(const char *name)
{
	const char *value = getenv(name);
	return value && *value ? value : NULL;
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
	if (!value)
		value = flag->value ? *++arg : "true";
	if (!value)
		misused(usage, "--%s needs a value", flag->name);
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
	misused(usage, "unknown flag %s", *arg);
}

static const struct flag *by_letter(const struct usage *usage, char letter)
{
	if (letter == 'h')
		show_help(usage);
	FOREACH_FLAG(flag, usage)
		if (flag->letter == letter)
			return flag;
	misused(usage, "unknown flag -%c", letter);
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
		if (only_operands || **arg != '-' || !(*arg)[1]) {
			argv[count++] = *arg;
			only_operands = only_operands || count == usage->command_at;
		} else if (text_equal(*arg, "--")) {
			only_operands = true;
		} else {
			arg = (*arg)[1] == '-' ? take_long(usage, arg) : take_letters(usage, arg);
		}
	}
	argv[count] = NULL;
	if (count < usage->min_operands)
		misused(usage, "an argument is missing");
	if (count > usage->max_operands)
		misused(usage, "unexpected argument '%s'", argv[usage->max_operands]);
	return count;
}

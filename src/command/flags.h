/* Command-line flags, from tables that also make the help. */
#pragma once

#include "base/file.h"

struct flag {
	const char *name;
	char letter;
	const char *value; /* its name in the help; NULL for a switch */
	const char *help;
	/* Exactly one of these receives the value. */
	bool *on;
	const char **text;
	uint64_t *number;
	uint64_t *mib; /* a number of MiB, or one with M or G after it */
	struct strings *list;
};

// clang-format off
#define FLAGS(...) ((const struct flag[]){ __VA_ARGS__, { 0 } })
// clang-format on
#define JSON_FLAG(json) FLAGS({ "json", 0, NULL, "Print JSON", .on = &(json) })

#define UNLIMITED INT32_MAX

struct usage {
	const char *synopsis, *about;
	const struct flag *tables[10]; /* each ends with a flag without a name */
	int min_operands, max_operands;
	int command_at; /* from this operand on, counted from 1, nothing is a flag; 0 for never */
	bool from_environment; /* --data-dir is also AIRLOCK_DATA_DIR */
};

#define FOREACH_FLAG(flag, usage)                                                   \
	for (const struct flag *const *table_ = (usage)->tables; *table_; table_++) \
		for (const struct flag *flag = *table_; flag->name; flag++)

#define FLAGS_AS_VARIABLES "Each flag can be a variable instead: --data-dir is AIRLOCK_DATA_DIR."

/* Makes --help hand the usage to `read`, instead of printing it. */
typedef void usage_reader(const struct usage *usage);
void flags_divert_help(usage_reader *read);

/* Reads the flags from `argv`, and leaves only the operands there. Returns their number. For
 * --help or a mistake, it prints the help or the error, and exits. */
int flags_parse(const struct usage *usage, char **argv);

PRINTF(2, 3) _Noreturn void exit_with_usage(const struct usage *usage, const char *format, ...);

const char *own_variable(const char *name);    /* NULL if it is unset or empty */
struct path own_config_path(const char *name); /* in ~/.config, or wherever XDG puts that */

/* template stock, which is also called e2b-template. */
#include "base/alloc.h"
#include "cli/commands/commands.h"
#include "command/flags.h"
#include "command/print.h"
#include "server/installed_files.h"

#define NAMES "base|code-interpreter-v1|desktop|docker"

/* Runs `template build` on a stock template's folder, with its flags and then the user's. */
static int build_stock(const char *name, const char *const *flags, char **user_flags)
{
	struct error err;
	struct path folder;
	if (find_own_program(path_of("templates/%s", name).text, &folder, &err) < 0)
		return fail(&err, 1);
	scoped(strings) arguments = { 0 };
	strings_add_all(&arguments, flags);
	strings_add_all(&arguments, (const char *const *)user_flags);
	strings_add(&arguments, "%s", folder.text);
	/* Parsing overwrites the array, so it gets a copy that owns nothing. */
	auto_free char **argv = xzalloc((arguments.count + 1) * sizeof(char *));
	memcpy(argv, arguments.items, arguments.count * sizeof(char *));
	return template_build_main(argv);
}

int template_stock_main(char **argv)
{
	const struct {
		const char *name, *const *flags;
	} stock[] = {
		{ "base", STRINGS("--internet") },
		{ "code-interpreter-v1",
		  STRINGS("--internet", "--memory", "1G", "--ready-timeout", "15m", "--ready",
			  "curl -fsS http://127.0.0.1:49999/health") },
		{ "desktop", STRINGS("--internet", "--cpus", "2", "--memory", "2G") },
		{ "docker", STRINGS("--internet", "--memory", "2G") },
	};
	const struct usage usage = {
		.synopsis = "template stock " NAMES " [FLAG...]",
		.about = "Builds a template that comes with Airlock, with packages from the "
			 "internet. It takes\nthe flags of `template build`.",
		.min_operands = 1,
		.max_operands = UNLIMITED,
		.command_at = 1,
	};
	flags_parse(&usage, argv);
	FOREACH(each, stock)
		if (text_equal(each->name, argv[0]))
			return build_stock(each->name, each->flags, argv + 1);
	struct error err;
	error_set(&err, ERR_INVALID, "the stock templates are " NAMES);
	return fail(&err, EXIT_AIRLOCK);
}

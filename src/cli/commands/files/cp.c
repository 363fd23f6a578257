/* cp. */
#include "cli/commands/commands.h"
#include "cli/copy/download.h"
#include "cli/copy/upload.h"
#include "cli/io/console.h"
#include "command/print.h"

static int open_side(struct copy *copy, struct remote_path *side, const char *operand,
		     struct error *err)
{
	side->user = copy->user;
	if (is_remote_path(operand))
		return remote_path_open(side, operand, err);
	copy->local = operand;
	return 0;
}

static int read_operands(struct copy *copy, const char *source, const char *target,
			 struct error *err)
{
	if (!*source || !*target || (!is_remote_path(source) && !is_remote_path(target)))
		return error_set(err, ERR_INVALID,
				 "one side must be SANDBOX:PATH or @VOLUME:PATH, and the other "
				 "such a path too or a local one");
	if (open_side(copy, &copy->from, source, err) < 0)
		return -1;
	return open_side(copy, &copy->to, target, err);
}

static int transfer(struct copy *copy, int *signal_number, struct error *err)
{
	if (copy->to.client)
		return copy_upload(copy, err);
	if (text_equal(copy->local, "-"))
		return copy_download_to_stdout(copy, err);
	/* Signals are caught so that an interrupted download removes its unfinished file. */
	console_catch_signals();
	return console_run_step(copy_download, copy, signal_number, err);
}

int cp_main(char **argv)
{
	scoped(copy) copy = { 0 };
	bool quiet = false;
	// clang-format off
	const struct flag own[] = {
		{ "archive", 'a', NULL, "Keep the owners", .on = &copy.keep_owners },
		{ "follow-link", 'L', NULL, "Copy what SOURCE points to", .on = &copy.follow_link },
		{ "exclude", 0, "PATTERN", "Leave out such names, or paths if it has a slash", .list = &copy.excludes },
		{ "unprotected", 0, NULL, "Write .git and hooks in your repositories too", .on = &copy.is_unprotected },
		{ "quiet", 'q', NULL, "Show no progress", .on = &quiet },
		{ 0 },
	};
	// clang-format on
	const struct usage usage = {
		.synopsis = "cp [FLAG...] SOURCE TARGET",
		.about = "Copies a file or folder to, from or between sandboxes and volumes. A "
			 "side is\n"
			 "SANDBOX:PATH, @VOLUME:PATH, a local path, or - for tar on a standard "
			 "stream.\n"
			 "FOLDER/. is what is in it. Write ./a:b for a local name with a colon.",
		.tables = { own, USER_FLAG(copy) },
		.min_operands = 2,
		.max_operands = 2,
	};
	flags_parse(&usage, argv);

	struct error err;
	if (read_operands(&copy, argv[0], argv[1], &err) < 0)
		return fail(&err, 1);
	int signal_number = 0;
	copy.progress = progress_begin(!quiet);
	bool is_complete = transfer(&copy, &signal_number, &err) == 0;
	progress_end(&copy.progress, is_complete);
	if (is_complete)
		return 0;
	if (signal_number)
		return 128 + signal_number;
	return fail(&err, 1);
}

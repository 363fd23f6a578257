#include "cli/copy/download.h"

#include "archive/pack.h"
#include "archive/unpack.h"
#include "cli/copy/filter.h"
#include "command/print.h"

static enum path_kind stat_local(const char *path)
{
	struct stat status;
	if (lstat(path, &status) < 0)
		return ABSENT;
	if (S_ISDIR(status.st_mode))
		return IS_FOLDER;
	if (S_ISREG(status.st_mode))
		return IS_FILE;
	if (S_ISLNK(status.st_mode))
		return IS_LINK;
	return IS_SPECIAL;
}

int copy_download_to_stdout(struct copy *copy, struct error *err)
{
	enum path_kind source;
	if (copy_stat_remote(copy, &copy->from, copy->follow_link, &source, err) < 0)
		return -1;
	struct byte_sink out = sink_of_fd(&(int){ STDOUT_FILENO });
	return copy_relay_archive(copy, NULL, &out, err);
}

static int admit_entry(void *context, const struct tar_entry *entry, bool *is_wanted,
		       struct error *err)
{
	struct copy *copy = context;
	*is_wanted = !is_excluded(&copy->excludes, copy->name, entry->name);
	if (!*is_wanted)
		return 0;
	if (!copy->is_unprotected &&
	    repository_guard_check(&copy->guard, entry, is_wanted, err) < 0)
		return -1;
	return *is_wanted ? check_link_is_whole(&copy->excludes, copy->name, entry, err) : 0;
}

/* A copy of which nothing is left has failed. */
static int report_protected(const struct copy *copy, enum path_kind source, struct error *err)
{
	const struct repository_guard *guard = &copy->guard;
	if (!guard->left_out)
		return 0;
	if (source != IS_FOLDER)
		return error_set(err, ERR_FORBIDDEN,
				 "%s is git's own file or a hook; --unprotected writes it anyway",
				 guard->first_left_out.text);
	print_warning("git's own files and hooks are left out (%zu, such as %s); `airlock pull` "
		      "brings commits safely, and --unprotected copies everything",
		      guard->left_out, guard->first_left_out.text);
	return 0;
}

int copy_download(void *arg, struct error *err)
{
	struct copy *copy = arg;
	enum path_kind target = stat_local(copy->local);
	enum path_kind source;
	if (copy_stat_remote(copy, &copy->from, copy->follow_link, &source, err) < 0 ||
	    copy_choose_destination(copy, copy->from.path, source, copy->local, target, err) < 0)
		return -1;
	auto_fd int folder = open(copy->folder.text, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (folder < 0)
		return error_sys(err, "%s", copy->folder.text);
	if (repository_guard_open(&copy->guard, copy->folder.text, err) < 0)
		return -1;

	scoped(client_response) response = { 0 };
	if (copy_open_archive(copy, &response, err) < 0)
		return -1;
	char top[TAR_NAME_MAX];
	pack_name_of(copy->from.path, top);
	const struct unpack_options options = {
		.confined = true,
		.keep_owners = copy->keep_owners,
		.top = top,
		.new_top = copy->name,
		.admit = admit_entry,
		.context = copy,
	};
	struct byte_source archive = progress_source(&copy->progress, client_body(&response));
	if (unpack_archive(&archive, folder, &options, err) < 0)
		return -1;
	return report_protected(copy, source, err);
}

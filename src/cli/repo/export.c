#include "cli/repo/export.h"

#include <sys/stat.h>

#include "base/array.h"
#include "cli/repo/history.h"
#include "cli/repo/settings.h"
#include "command/print.h"

/* Keeps the user's settings from giving an index features that an older git cannot read. */
#define PLAIN_INDEX                                                                              \
	"-c", "index.version=2", "-c", "index.sparse=false", "-c", "index.skipHash=false", "-c", \
		"core.sparseCheckout=false", "-c", "core.untrackedCache=false"

/* The export of one repository, while it is under way. */
struct job {
	struct export *export;
	struct exported_repository *repository;
	const struct checkout *checkout;
	struct git staged; /* with the index that the sandbox gets */
	struct git whole;  /* with an index of the whole work tree */
};

static int export_repository(struct export *export, const char *folder, const char *prefix,
			     struct oid *base, struct error *err);

static void repository_free(struct exported_repository *repository)
{
	checkout_clear(&repository->checkout);
	free(repository->prefix);
	free(repository->git_dir);
	free(repository->objects);
	strings_clear(&repository->entries);
	strings_clear(&repository->filtered);
	free(repository);
}

void export_clear(struct export *export)
{
	for (size_t i = 0; i < export->count; i++)
		repository_free(export->repositories[i]);
	free(export->repositories);
	temp_folder_clear(&export->folder);
	*export = (struct export){ 0 };
}

const struct checkout *export_top(const struct export *export)
{
	return &export->repositories[0]->checkout;
}

bool export_is_sparse(const struct exported_repository *repository, const struct index_entry *entry)
{
	if (!entry->skips_work_tree)
		return false;
	return file_is_absent(AT_FDCWD,
			      path_of("%s/%s", repository->checkout.top, entry->path).text);
}

bool export_sends_stored_form(const struct exported_repository *repository,
			      const struct index_entry *entry)
{
	if (entry->is_assumed_unchanged || entry->skips_work_tree)
		return true;
	return strings_contain_sorted(&repository->filtered, entry->path);
}

static int refuse_unfit(const struct checkout *checkout, struct error *err)
{
	const char *partial = "^(extensions\\.partialclone|remote\\..*\\.promisor)$";
	struct path found;
	if (git_line(&checkout->git, STRINGS("config", "--get-regexp", partial), &found, err) < 0)
		return -1;
	if (found.text[0])
		return error_set(
			err, ERR_INVALID,
			"it is a partial clone, which lacks some of its history's files; use "
			"a clone made without --filter, or with --depth");
	struct oid merging;
	if (git_commit_of(&checkout->git, "MERGE_HEAD", &merging, err) < 0)
		return -1;
	if (merging.hex[0])
		return error_set(err, ERR_INVALID,
				 "a merge is under way; commit or abort it first");
	return 0;
}

/* The index is made anew, because the user's may have extensions that the sandbox's git lacks. */
static int write_staged_index(const struct job *job, struct uncommitted *uncommitted,
			      struct error *err)
{
	const struct git *own = &job->checkout->git;
	scoped(strings) items = { 0 }, intended = { 0 }, infos = { 0 }, sparse = { 0 };
	const char *const *list_intended = STRINGS("diff-files", "-z", "--name-only",
						   "--diff-filter=A", "--ignore-submodules");
	if (index_list(own, &items, err) < 0 || git_list(own, list_intended, &intended, err) < 0)
		return -1;
	strings_sort(&intended);
	for (size_t i = 0; i < items.count; i++) {
		struct index_entry entry = index_entry_of(items.items[i]);
		if (entry.stage)
			return error_set(err, ERR_INVALID, "%s has a conflict; resolve it first",
					 entry.path);
		if (!strings_contain_sorted(&intended, entry.path))
			strings_add(&infos, "%s", entry.index_info);
		if (export_is_sparse(job->repository, &entry))
			strings_add(&sparse, "%s", entry.path);
	}

	const struct git *git = &job->staged;
	if (git_feed(git, STRINGS(PLAIN_INDEX, "update-index", "-z", "--index-info"), &infos, err) <
	    0)
		return -1;
	const char *const *skip =
		STRINGS(PLAIN_INDEX, "update-index", "--skip-worktree", "-z", "--stdin");
	if (git_feed(git, skip, &sparse, err) < 0)
		return -1;
	const char *const *intend =
		STRINGS(PLAIN_INDEX, "--literal-pathspecs", "add", "--intent-to-add", "--force",
			"--pathspec-from-file=-", "--pathspec-file-nul");
	if (git_feed(git, intend, &intended, err) < 0)
		return -1;
	const char *const *store_empty = STRINGS("hash-object", "-w", "--stdin");
	if (intended.count && git_oid(git, store_empty, &uncommitted->empty_blob, err) < 0)
		return -1;
	return git_oid(git, STRINGS(PLAIN_INDEX, "write-tree"), &uncommitted->staged_tree, err);
}

/* The copy keeps the index's time, by which git knows which of its records it can trust. */
static int copy_own_index(const struct job *job, struct error *err)
{
	struct path path;
	if (checkout_git_path(job->checkout, "index", &path, err) < 0)
		return -1;
	if (file_is_absent(AT_FDCWD, path.text))
		return 0;
	auto_fd int from = open(path.text, O_RDONLY | O_CLOEXEC);
	struct stat status;
	if (from < 0 || fstat(from, &status) < 0)
		return error_sys(err, "%s", path.text);
	auto_fd int to = open(job->whole.index, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (to < 0)
		return error_sys(err, "%s", job->whole.index);
	if (file_clone(from, to, err) < 0)
		return -1;
	if (futimens(to, (struct timespec[]){ status.st_atim, status.st_mtim }) < 0)
		return error_sys(err, "%s", job->whole.index);
	return 0;
}

static int add_work_tree(const struct job *job, struct error *err)
{
	const struct git *git = &job->whole;
	scoped(strings) untracked = { 0 }, files = { 0 };
	if (copy_own_index(job, err) < 0)
		return -1;
	if (git_do(git, STRINGS("-c", "core.safecrlf=false", "add", "--update"), err) < 0)
		return -1;
	if (git_list(git, STRINGS("ls-files", "-z", "--others", "--exclude-standard"), &untracked,
		     err) < 0)
		return -1;
	for (size_t i = 0; i < untracked.count; i++) {
		const char *path = untracked.items[i];
		if (path[strlen(path) - 1] == '/')
			print_warning("%s%s is left out: it is a repository, but not a submodule",
				      job->repository->prefix, path);
		else
			strings_add(&files, "%s", path);
	}
	const char *const *add = STRINGS("-c", "core.safecrlf=false", "update-index", "--add",
					 "--replace", "-z", "--stdin");
	if (git_feed(git, add, &files, err) < 0)
		return -1;
	return index_list(git, &job->repository->entries, err);
}

/* The base records each submodule at its own base, so that `diff` starts from what was sent. */
static int export_submodules(const struct job *job, struct error *err)
{
	const struct strings *entries = &job->repository->entries;
	scoped(strings) infos = { 0 };
	for (size_t i = 0; i < entries->count; i++) {
		struct index_entry entry = index_entry_of(entries->items[i]);
		if (!entry.is_submodule || !checkout_has_submodule_at(job->checkout, entry.path))
			continue;
		auto_free char *folder = xformat("%s/%s", job->checkout->top, entry.path);
		auto_free char *prefix = xformat("%s%s/", job->repository->prefix, entry.path);
		struct oid base;
		if (export_repository(job->export, folder, prefix, &base, err) < 0)
			return -1;
		strings_add(&infos, "%o %s\t%s", entry.mode, base.hex, entry.path);
	}
	return git_feed(&job->whole, STRINGS("update-index", "-z", "--index-info"), &infos, err);
}

static int find_filters(const struct job *job, bool *uses_lfs, struct error *err)
{
	struct strings *filtered = &job->repository->filtered;
	scoped(strings) large = { 0 };
	if (git_list(&job->whole, STRINGS("ls-files", "-z", ":(attr:filter=lfs)"), &large, err) < 0)
		return -1;
	*uses_lfs = large.count > 0;
	const char *const *others =
		STRINGS("ls-files", "-z", ":(exclude,attr:!filter)", ":(exclude,attr:-filter)",
			":(exclude,attr:filter=lfs)");
	if (git_list(&job->whole, others, filtered, err) < 0)
		return -1;
	strings_sort(filtered);
	if (filtered->count)
		print_warning("files with a filter, such as %s%s, go in as git stores them",
			      job->repository->prefix, filtered->items[0]);
	return 0;
}

static int commit_base(const struct job *job, struct oid *base, struct error *err)
{
	const char *head = job->checkout->head.hex;
	struct oid tree, head_tree = { 0 };
	if (git_oid(&job->whole, STRINGS("write-tree"), &tree, err) < 0)
		return -1;
	struct path name = path_of("%s^{tree}", head);
	if (*head && git_oid(&job->whole, STRINGS("rev-parse", name.text), &head_tree, err) < 0)
		return -1;
	if (text_equal(tree.hex, head_tree.hex)) {
		*base = job->checkout->head;
		return 0;
	}
	const char *const *args =
		STRINGS("-c", "user.name=Airlock", "-c", "user.email=sandbox@airlock.invalid",
			"commit-tree", "-m", "Uncommitted work that was sent to the sandbox",
			tree.hex, *head ? "-p" : NULL, head);
	return git_oid(&job->whole, args, base, err);
}

static int fill_git_dir(const struct job *job, struct oid *base, struct error *err)
{
	const char *git_dir = job->repository->git_dir;
	struct uncommitted uncommitted = { 0 };
	bool uses_lfs;
	if (refuse_unfit(job->checkout, err) < 0)
		return -1;
	if (write_staged_index(job, &uncommitted, err) < 0)
		return -1;
	if (add_work_tree(job, err) < 0 || find_filters(job, &uses_lfs, err) < 0)
		return -1;
	job->export->uses_lfs |= uses_lfs;
	if (export_submodules(job, err) < 0 || commit_base(job, &uncommitted.base, err) < 0)
		return -1;
	*base = uncommitted.base;
	if (history_write(job->checkout, &job->whole, &uncommitted, git_dir, err) < 0)
		return -1;
	if (settings_write(job->checkout, git_dir, uses_lfs, err) < 0)
		return -1;
	/* This file tells guest/tools/workspace that the index has no file times yet. */
	return file_write(AT_FDCWD, path_of("%s/airlock-fresh", git_dir).text, bytes_of_text(""),
			  err);
}

static int make_folders(const struct exported_repository *repository, struct error *err)
{
	if (folder_ensure(AT_FDCWD, repository->git_dir, 0755, err) < 0)
		return -1;
	if (folder_ensure(AT_FDCWD, repository->objects, 0755, err) < 0)
		return -1;
	return folder_ensure(AT_FDCWD, path_of("%s/pack", repository->objects).text, 0755, err);
}

static int export_repository(struct export *export, const char *folder, const char *prefix,
			     struct oid *base, struct error *err)
{
	struct exported_repository *repository = xzalloc(sizeof(*repository));
	*array_add(export->repositories, export->count) = repository;
	auto_free char *stem = xformat("%s/%zu", export->folder.path, export->count);
	repository->prefix = xstrdup(prefix);
	repository->git_dir = xformat("%s.git", stem);
	repository->objects = xformat("%s.objects", stem);
	const struct checkout *checkout = &repository->checkout;
	if (checkout_open_named(&repository->checkout, folder, err) < 0 ||
	    make_folders(repository, err) < 0)
		return -1;

	auto_free char *staged_index = xformat("%s/index", repository->git_dir);
	auto_free char *whole_index = xformat("%s.index", stem);
	const struct job job = {
		.export = export,
		.repository = repository,
		.checkout = checkout,
		.staged = { checkout->top, staged_index, repository->objects, checkout->objects },
		.whole = { checkout->top, whole_index, repository->objects, checkout->objects },
	};
	if (fill_git_dir(&job, base, err) < 0)
		return error_wrap(err, "%s", checkout->top);
	return 0;
}

int export_prepare(struct export *export, const char *folder, struct error *err)
{
	if (temp_folder_make(&export->folder, NULL, "airlock-repo-", err) < 0)
		return -1;
	struct oid base;
	return export_repository(export, folder, "", &base, err);
}

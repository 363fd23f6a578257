#include "cli/copy/repository_guard.h"

#include <strings.h>

#include "base/alloc.h"
#include "cli/repo/git.h"

#define REPOSITORIES_MAX 4096

int repository_guard_open(struct repository_guard *guard, const char *folder, struct error *err)
{
	guard->folder = realpath(folder, NULL);
	if (!guard->folder)
		return error_sys(err, "%s", folder);
	if (text_equal(guard->folder, "/"))
		guard->folder[0] = 0;
	return 0;
}

void repository_guard_clear(struct repository_guard *guard)
{
	free(guard->folder);
	strings_clear(&guard->work_trees);
	strings_clear(&guard->guarded);
	strings_clear(&guard->own);
}

/* The file system may ignore case. */
static bool lies_in(const char *path, const char *folder)
{
	size_t length = strlen(folder);
	return strncasecmp(path, folder, length) == 0 && (!path[length] || path[length] == '/');
}

static bool lies_in_any(const char *path, const struct strings *folders)
{
	for (size_t i = 0; i < folders->count; i++)
		if (lies_in(path, folders->items[i]))
			return true;
	return false;
}

/* The first .git that a path is or lies in, or else "". */
static struct path git_dir_of(const char *path)
{
	struct path found = path_of("%s/", path);
	char *name = strcasestr(found.text, "/.git/");
	*(name ? name + strlen("/.git") : found.text) = 0;
	return found;
}

static bool has(const char *folder, const char *name)
{
	return file_exists(AT_FDCWD, path_of("%s/%s", folder, name).text);
}

static void guard_path(struct repository_guard *guard, const char *folder, const char *given)
{
	struct path path = *given == '/' ? path_of("%s", given) : path_of("%s/%s", folder, given);
	struct path real;
	if (realpath(path.text, real.text))
		path = real;
	else if (tar_name_tidy(path.text))
		path = path_of("/%s", path.text);
	if (!lies_in_any(path.text, &guard->guarded))
		strings_add(&guard->guarded, "%s", path.text);
}

/* A hook can be a link to a script in the work tree. */
static void guard_hooks(struct repository_guard *guard, const char *folder, const char *given)
{
	struct path hooks = *given == '/' ? path_of("%s", given) : path_of("%s/%s", folder, given);
	scoped(strings) names = { 0 };
	guard_path(guard, folder, given);
	folder_list(AT_FDCWD, hooks.text, &names, &(struct error){ 0 });
	for (size_t i = 0; i < names.count; i++)
		guard_path(guard, hooks.text, names.items[i]);
}

/* Settings can move the hooks into the work tree, and include files from there. Where git is
 * missing or refuses the repository, it runs nothing of that either. */
static void guard_what_settings_name(struct repository_guard *guard, const char *folder)
{
	const struct git git = { *folder ? folder : "/" };
	struct error ignored;
	scoped(strings) hooks = { 0 };
	const char *const *list_hooks =
		STRINGS("config", "-z", "--type=path", "--get-all", "core.hooksPath");
	git_list(&git, list_hooks, &hooks, &ignored);
	guard_hooks(guard, folder, ".git/hooks");
	/* The last value is the one with which we run git ourselves. */
	for (size_t i = 0; i + 1 < hooks.count; i++)
		guard_hooks(guard, folder, hooks.items[i]);
	scoped(strings) items = { 0 };
	git_list(&git, STRINGS("config", "-z", "--list", "--show-origin", "--name-only"), &items,
		 &ignored);
	for (size_t i = 0; i < items.count; i += 2)
		if (text_after(items.items[i], "file:"))
			guard_path(guard, folder, text_after(items.items[i], "file:"));
}

static void examine(struct repository_guard *guard, const char *folder)
{
	if (git_dir_of(folder).text[0] || strings_contain(&guard->work_trees, folder))
		return;
	bool is_bare = has(folder, "HEAD") && has(folder, "objects") && has(folder, "refs");
	bool is_own = lies_in_any(path_of("%s/.git", folder).text, &guard->own);
	if (!is_bare && (is_own || !has(folder, ".git")))
		return;
	strings_add(&guard->work_trees, "%s", folder);
	if (is_bare)
		guard_path(guard, folder, ".");
	guard_what_settings_name(guard, folder);
}

/* Examines each folder on the way to `path` that was not on the way to the last entry. */
static void examine_folders(struct repository_guard *guard, const char *path)
{
	for (const char *slash = path; slash; slash = strchr(slash + 1, '/')) {
		int length = (int)(slash - path);
		if (strncmp(path, guard->examined.text, (size_t)length + 1) == 0)
			continue;
		guard->examined = path_of("%.*s/", length, path);
		examine(guard, path_of("%.*s", length, path).text);
	}
}

static bool is_protected(const struct repository_guard *guard, const char *path)
{
	if (lies_in_any(path, &guard->guarded))
		return true;
	return git_dir_of(path).text[0] && lies_in_any(path, &guard->work_trees);
}

static void note_new_repository(struct repository_guard *guard, const char *path)
{
	struct path git_dir = git_dir_of(path);
	if (!git_dir.text[0] || lies_in_any(path, &guard->work_trees))
		return;
	if (!strings_contain(&guard->own, git_dir.text))
		strings_add(&guard->own, "%s", git_dir.text);
}

int repository_guard_check(struct repository_guard *guard, const struct tar_entry *entry,
			   bool *is_allowed, struct error *err)
{
	struct path path = path_of("%s/%s", guard->folder, entry->name);
	if (!path.text[0] || strlen(path.text) + sizeof("/.git/") > sizeof(path.text))
		return error_set(err, ERR_INVALID, "a name in the archive is too long");
	examine_folders(guard, path.text);
	if (guard->work_trees.count + guard->own.count > REPOSITORIES_MAX)
		return error_set(err, ERR_INVALID, "the copy has too many git repositories");
	*is_allowed = !is_protected(guard, path.text);
	if (*is_allowed)
		note_new_repository(guard, path.text);
	else if (entry->type != TAR_FOLDER && guard->left_out++ == 0)
		guard->first_left_out = path;
	return 0;
}

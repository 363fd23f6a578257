#include "cli/repo/checkout.h"

#include <ctype.h>

#include "base/alloc.h"

#define SUBMODULE_MODE 0160000

void checkout_clear(struct checkout *checkout)
{
	free(checkout->top);
	free(checkout->objects);
	free(checkout->branch);
}

int checkout_git_path(const struct checkout *checkout, const char *name, struct path *path,
		      struct error *err)
{
	struct path given;
	if (git_line(&checkout->git, STRINGS("rev-parse", "--git-path", name), &given, err) < 0)
		return -1;
	*path = given.text[0] == '/' ? given : path_of("%s/%s", checkout->top, given.text);
	return 0;
}

/* A folder that only happens to lie in a repository, such as one of dotfiles in the home folder,
 * must not stand for that repository. */
static int check_is_tracked(const struct git *git, const char *top, struct error *err)
{
	struct path prefix;
	scoped(strings) tracked = { 0 };
	if (git_line(git, STRINGS("rev-parse", "--show-prefix"), &prefix, err) < 0)
		return -1;
	if (!prefix.text[0])
		return 0;
	if (git_list(git, STRINGS("ls-files", "-z"), &tracked, err) < 0)
		return -1;
	if (tracked.count)
		return 0;
	return error_set(err, ERR_INVALID,
			 "%s lies in the repository %s, which tracks nothing in it; name that "
			 "repository, or run `git init` in the folder",
			 git->folder, top);
}

int checkout_open(struct checkout *checkout, const char *folder, struct error *err)
{
	const struct git in_folder = { folder };
	struct path top;
	if (git_line(&in_folder, STRINGS("rev-parse", "--show-toplevel"), &top, err) < 0)
		return error_wrap(err, "%s is not a git checkout", folder);
	checkout->top = xstrdup(top.text);
	checkout->git = (struct git){ checkout->top };

	struct path objects, head;
	if (checkout_git_path(checkout, "objects", &objects, err) < 0)
		return -1;
	checkout->objects = xstrdup(objects.text);
	if (git_line(&checkout->git, STRINGS("symbolic-ref", "-q", "HEAD"), &head, err) < 0)
		return -1;
	checkout->branch = xstrdup(text_after(head.text, "refs/heads/"));
	return git_commit_of(&checkout->git, "HEAD", &checkout->head, err);
}

int checkout_open_named(struct checkout *checkout, const char *folder, struct error *err)
{
	if (checkout_open(checkout, folder, err) < 0)
		return -1;
	return check_is_tracked(&(struct git){ folder }, checkout->top, err);
}

int index_list(const struct git *git, struct strings *items, struct error *err)
{
	return git_list(git, STRINGS("ls-files", "--stage", "-v", "-z"), items, err);
}

/* An item reads "TAG MODE OID STAGE\tPATH". */
struct index_entry index_entry_of(const char *item)
{
	struct index_entry entry = {
		.is_assumed_unchanged = islower(item[0]),
		.skips_work_tree = toupper(item[0]) == 'S',
		.index_info = item + 2,
	};
	char *rest;
	entry.mode = (unsigned)strtoul(entry.index_info, &rest, 8);
	entry.is_submodule = entry.mode == SUBMODULE_MODE;
	int length = (int)strspn(rest + 1, LOWER_HEX);
	text_print(entry.oid.hex, "%.*s", length, rest + 1);
	entry.stage = (unsigned)strtoul(rest + 1 + length, &rest, 10);
	entry.path = rest + 1;
	return entry;
}

bool checkout_has_submodule_at(const struct checkout *checkout, const char *path)
{
	struct path folder = path_of("%s/%s", checkout->top, path);
	struct path real;
	/* A link could lead to any other repository of the user's. */
	if (!realpath(folder.text, real.text) || !text_equal(real.text, folder.text))
		return false;
	return file_exists(AT_FDCWD, path_of("%s/.git", folder.text).text);
}

static int list_submodules(const struct checkout *top, const char *prefix, struct strings *paths,
			   struct error *err)
{
	auto_free char *folder = xformat("%s/%s", top->top, prefix);
	scoped(strings) items = { 0 };
	if (index_list(&(struct git){ folder }, &items, err) < 0)
		return -1;
	for (size_t i = 0; i < items.count; i++) {
		struct index_entry entry = index_entry_of(items.items[i]);
		if (!entry.is_submodule)
			continue;
		auto_free char *path = xformat("%s%s", prefix, entry.path);
		if (!checkout_has_submodule_at(top, path))
			continue;
		auto_free char *inner_prefix = xformat("%s/", path);
		if (list_submodules(top, inner_prefix, paths, err) < 0)
			return -1;
		strings_add(paths, "%s", path);
	}
	return 0;
}

int checkout_list_submodules(const struct checkout *checkout, struct strings *paths,
			     struct error *err)
{
	return list_submodules(checkout, "", paths, err);
}

#include "share/folder/git_guard.h"

#include <strings.h>

#include "base/text.h"

/* Moves `path` past its next name. False at its end. */
static bool next_name(const char **path, struct bytes *name)
{
	*path += strspn(*path, "/");
	*name = bytes_of(*path, strcspn(*path, "/"));
	*path += name->len;
	return name->len;
}

/* The folder's file system may ignore case. */
static bool begins_with(struct bytes name, const char *word)
{
	size_t length = strlen(word);
	return name.len >= length && strncasecmp((const char *)name.at, word, length) == 0;
}

static bool is_named(struct bytes name, const char *word)
{
	return name.len == strlen(word) && begins_with(name, word);
}

/* git writes `config` by way of `config.lock`. `commondir` names the folder that has the others. */
static bool steers_git(struct bytes name)
{
	return is_named(name, "hooks") || is_named(name, "commondir") || is_named(name, "config") ||
	       begins_with(name, "config.");
}

/* `rest` is what follows a `.git`. */
static bool protects_inside(const char *rest, enum tree_change change)
{
	struct bytes name;
	if (!next_name(&rest, &name) || steers_git(name) || change == CHANGE_OF_SUBTREE)
		return true;
	/* These hold further repositories, at any depth. */
	if (!is_named(name, "modules") && !is_named(name, "worktrees"))
		return false;
	while (next_name(&rest, &name))
		if (steers_git(name))
			return true;
	return false;
}

/* A new `.git` anywhere counts too: git enters it once the guest has put it in the index. */
bool git_guard_protects(const char *path, enum tree_change change)
{
	for (struct bytes name; next_name(&path, &name);)
		if (is_named(name, ".git") && protects_inside(path, change))
			return true;
	return false;
}

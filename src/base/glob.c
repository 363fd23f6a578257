#include "base/glob.h"

#include <fnmatch.h>
#include <limits.h>

#include "base/text.h"

static const char *after_name(const char *path)
{
	path += strcspn(path, "/");
	return path + strspn(path, "/");
}

static bool first_name_matches(const char *pattern, const char *path)
{
	char wanted[PATH_MAX], name[PATH_MAX];
	if (!text_print(wanted, "%.*s", (int)strcspn(pattern, "/"), pattern))
		return false;
	if (!text_print(name, "%.*s", (int)strcspn(path, "/"), path))
		return false;
	return fnmatch(wanted, name, 0) == 0;
}

/* Only the last `**` is ever tried again, so the time is at most the product of the lengths. */
static bool match(const char *pattern, const char *path, bool more_may_follow)
{
	const char *retry_pattern = NULL, *retry_path = NULL;
	for (;;) {
		if (!*pattern && (!*path || more_may_follow))
			return true;
		if (text_after(pattern, "**/") || (text_equal(pattern, "**") && *path)) {
			pattern = retry_pattern = after_name(pattern);
			retry_path = path;
		} else if (*pattern && *path && first_name_matches(pattern, path)) {
			pattern = after_name(pattern);
			path = after_name(path);
		} else if (retry_pattern && *retry_path) {
			pattern = retry_pattern;
			path = retry_path = after_name(retry_path);
		} else {
			return false;
		}
	}
}

bool glob_matches(const char *pattern, const char *path)
{
	return match(pattern, path, false);
}

bool glob_covers(const char *pattern, const char *path)
{
	return match(pattern, path, true);
}

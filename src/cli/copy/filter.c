#include "cli/copy/filter.h"

#include "archive/unpack.h"
#include "base/file.h"
#include "base/glob.h"

static bool pattern_covers(const char *given, const char *path)
{
	struct path pattern = path_of("%s", given);
	if (!tar_name_tidy(pattern.text) || !pattern.text[0])
		return false;
	bool is_anchored = *given == '/' || text_after(given, "./") || strchr(pattern.text, '/');
	return glob_covers(is_anchored ? pattern.text : path_of("**/%s", pattern.text).text, path);
}

bool is_excluded(const struct strings *patterns, const char *top, const char *name)
{
	if (!patterns->count)
		return false;
	struct path tidy = path_of("%s", name);
	tar_name_tidy(tidy.text);
	const char *path = text_equal(top, ".") ? tidy.text : text_after(tidy.text, top);
	if (!path)
		return false;
	path += strspn(path, "/");
	for (size_t i = 0; i < patterns->count && *path; i++)
		if (pattern_covers(patterns->items[i], path))
			return true;
	return false;
}

int check_link_is_whole(const struct strings *patterns, const char *top,
			const struct tar_entry *entry, struct error *err)
{
	if (entry->type != TAR_HARD_LINK || !is_excluded(patterns, top, entry->link))
		return 0;
	return error_set(
		err, ERR_INVALID,
		"%.200s is a hard link to %.200s, which is excluded; exclude both or neither",
		entry->name, entry->link);
}

int tar_filter_copy(const struct tar_filter *filter, const struct byte_source *from,
		    const struct byte_sink *to, struct error *err)
{
	struct tar_reader reader = { *from };
	scoped(tar_entry) entry = { 0 };
	for (;;) {
		enum tar_result found = tar_next(&reader, &entry, err);
		if (found == TAR_FAILED)
			return -1;
		if (found == TAR_END)
			break;
		if (unpack_rename(&entry, filter->top, filter->new_top, err) < 0)
			return -1;
		if (is_excluded(filter->excludes, filter->new_top, entry.name))
			continue;
		if (check_link_is_whole(filter->excludes, filter->new_top, &entry, err) < 0)
			return -1;
		if (!entry.name[0])
			text_copy(entry.name, ".");
		struct byte_source contents = tar_contents(&reader);
		if (tar_put(to, &entry, &contents, err) < 0)
			return -1;
	}
	/* Only the source's own end shows that nothing was cut off. */
	if (flow_drain(from, err) < 0)
		return -1;
	return tar_put_end(to, err);
}

#include "fileserver/api/paths.h"

#include <sys/stat.h>

#define LINKS_MAX 40

void place_clear(struct place *place)
{
	tree_file_clear(&place->folder);
	tree_file_clear(&place->file);
}

bool place_is_taken(const struct place *place)
{
	return place->file.fd >= 0;
}

struct tree_name place_name(const struct place *place)
{
	return (struct tree_name){ &place->folder, basename(place->path.text) };
}

static void cut_last_name(struct path *path)
{
	char *slash = strrchr(path->text, '/');
	*(slash ? slash : path->text) = 0;
}

/* Opens the folder and the file of `place->path`. */
static int open_place(struct tree *tree, struct place *place)
{
	place_clear(place);
	place->folder_path = place->path;
	cut_last_name(&place->folder_path);
	if (tree_find(tree, place->folder_path.text, 0, &place->folder) < 0)
		return -1;
	if (tree_find(tree, place->path.text, 0, &place->file) == 0)
		return 0;
	tree_file_clear(&place->file);
	return errno == ENOENT ? 0 : -1;
}

static int step(struct tree *tree, struct bytes name, struct place *place)
{
	char *path = place->path.text;
	if (bytes_equal(name, bytes_of_text(".."))) {
		if (!path[0])
			return fail_with(ENOENT);
		cut_last_name(&place->path);
		return open_place(tree, place);
	}
	size_t length = strlen(path);
	if (!text_format(path + length, sizeof(place->path.text) - length, "%s%.*s",
			 length ? "/" : "", (int)name.len, name.at))
		return fail_with(ENAMETOOLONG);
	return open_place(tree, place);
}

/* Makes sure that the place is a folder, so that a further name can follow. */
static int enter(const struct call *call, unsigned options, struct place *place)
{
	if (place_is_taken(place))
		return S_ISDIR(place->file.attributes.mode) ? 0 : fail_with(ENOTDIR);
	if (!(options & MAKES_PARENTS))
		return fail_with(ENOENT);
	const struct new_file folder = { FOLDER_MODE, call->uid, call->gid };
	return tree_make(call->tree, place_name(place), &folder, &place->file);
}

/* Puts the link's target in front of the names that are left. */
static int follow(struct tree *tree, struct place *place, struct buffer *rest)
{
	scoped(buffer) target = { 0 };
	if (tree_read_link(tree, &place->file, &target) < 0)
		return -1;
	if (buffer_text(&target)[0] == '/')
		return fail_with(ENOENT);
	scoped(buffer) before = *rest;
	*rest = (struct buffer){ 0 };
	buffer_printf(rest, "%s/%s", buffer_text(&target), buffer_text(&before));
	cut_last_name(&place->path);
	return open_place(tree, place);
}

/* Drops the slashes and single dots at the start. */
static void skip_to_name(struct buffer *rest)
{
	const char *at = buffer_text(rest);
	while (at[0] == '/' || (at[0] == '.' && (!at[1] || at[1] == '/')))
		at++;
	buffer_drop(rest, (size_t)(at - buffer_text(rest)));
}

int place_find(const struct call *call, const char *path, unsigned options, struct place *place)
{
	scoped(buffer) rest = { 0 };
	buffer_add_text(&rest, path);
	place->path.text[0] = 0;
	if (open_place(call->tree, place) < 0)
		return -1;
	skip_to_name(&rest);
	for (int links = 0; rest.len;) {
		struct bytes name = bytes_of(rest.at, strcspn(buffer_text(&rest), "/"));
		if (enter(call, options, place) < 0 || step(call->tree, name, place) < 0)
			return -1;
		buffer_drop(&rest, name.len);
		skip_to_name(&rest);

		bool is_link = place_is_taken(place) && S_ISLNK(place->file.attributes.mode);
		if (!is_link || (!rest.len && !(options & FOLLOWS_LAST)))
			continue;
		if (++links > LINKS_MAX)
			return fail_with(ELOOP);
		if (follow(call->tree, place, &rest) < 0)
			return -1;
		skip_to_name(&rest);
	}
	return place_is_taken(place) || options & MAY_BE_ABSENT ? 0 : fail_with(ENOENT);
}

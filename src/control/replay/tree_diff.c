#include "control/replay/tree_diff.h"

#include <sys/stat.h>

#include "base/array.h"
#include "control/replay/listings.h"

#define FOLDERS_LISTED_MAX 50000
/* Beyond this, a file of the same size that has been written counts as modified. */
#define BYTES_COMPARED_MAX MIB(256)

enum { BEFORE, AFTER, SIDES };

struct folder {
	char *path; /* without a slash at its end, so the root's is empty */
	bool is_on[SIDES];
};

struct walk {
	struct file_link *links[SIDES];
	const struct strings *paths;
	struct strings changed_folders; /* sorted, each with a slash at its end */
	struct folder *folders;         /* that have been found and are to be compared */
	size_t folder_count;
	uint64_t bytes_compared;
	struct file_differences *found;
};

static void walk_clear(struct walk *walk)
{
	strings_clear(&walk->changed_folders);
	for (size_t i = 0; i < walk->folder_count; i++)
		free(walk->folders[i].path);
	free(walk->folders);
}

void file_differences_clear(struct file_differences *differences)
{
	for (size_t i = 0; i < differences->count; i++)
		free(differences->items[i].path);
	free(differences->items);
	*differences = (struct file_differences){ 0 };
}

static bool is_selected(const struct walk *walk, const char *path)
{
	for (size_t i = 0; i < walk->paths->count; i++)
		if (path_is_within(path, walk->paths->items[i]))
			return true;
	return !walk->paths->count;
}

static bool may_hold_selected(const struct walk *walk, const char *folder)
{
	for (size_t i = 0; i < walk->paths->count; i++)
		if (path_is_within(walk->paths->items[i], folder))
			return true;
	return is_selected(walk, folder);
}

static bool holds_changed_folder(const struct walk *walk, const char *folder)
{
	const struct strings *changed = &walk->changed_folders;
	struct path prefix = path_of("%s/", folder);
	size_t low = 0, high = changed->count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (strcmp(changed->items[middle], prefix.text) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low < changed->count && text_after(changed->items[low], prefix.text);
}

static bool is_folder(const struct listed_file *file)
{
	return file && S_ISDIR(file->mode);
}

static void add_folder_if_changed(struct walk *walk, const char *path,
				  const struct listed_file *const files[SIDES])
{
	struct folder folder = { .is_on = { is_folder(files[BEFORE]), is_folder(files[AFTER]) } };
	if (!(folder.is_on[BEFORE] || folder.is_on[AFTER]) || !may_hold_selected(walk, path))
		return;
	if (folder.is_on[BEFORE] && folder.is_on[AFTER] && !holds_changed_folder(walk, path))
		return;
	if (walk->folder_count == FOLDERS_LISTED_MAX) {
		walk->found->is_cut = true;
		return;
	}
	folder.path = xstrdup(path);
	*array_add(walk->folders, walk->folder_count) = folder;
}

static int put_digested(void *digester, struct bytes piece, struct error *err)
{
	digester_add(digester, piece);
	return 0;
}

static int digest_file(struct file_link *link, const char *path, int64_t size,
		       struct digest *digest, struct error *err)
{
	owned(digester) digester = digester_new();
	struct file_info info;
	if (guest_open(link, path, &info, err) < 0)
		return -1;
	if (guest_read(link, 0, (uint64_t)size, &(struct byte_sink){ put_digested, digester },
		       err) < 0)
		return -1;
	*digest = digester_result(digester);
	return 0;
}

/* A file that has been written with what it held already is not modified. */
static int compare_files(struct walk *walk, const char *path,
			 const struct listed_file *const files[SIDES], bool *is_modified,
			 struct error *err)
{
	const struct listed_file *old = files[BEFORE], *new = files[AFTER];
	*is_modified = old->mode != new->mode || old->uid != new->uid || old->gid != new->gid ||
		       !text_equal(old->target, new->target);
	if (*is_modified || !S_ISREG(new->mode))
		return 0;
	*is_modified = old->size != new->size;
	if (*is_modified || !new->size || old->changed_ns == new->changed_ns)
		return 0;
	*is_modified = (uint64_t)new->size > BYTES_COMPARED_MAX - walk->bytes_compared;
	if (*is_modified)
		return 0;
	walk->bytes_compared += (uint64_t)new->size;
	struct digest digests[SIDES];
	for (int side = 0; side < SIDES; side++)
		if (digest_file(walk->links[side], path, new->size, &digests[side], err) < 0)
			return -1;
	*is_modified = !text_equal(digests[BEFORE].hex, digests[AFTER].hex);
	return 0;
}

static void add_difference(struct file_differences *found, const char *path,
			   const struct listed_file *const files[SIDES])
{
	if (found->count == FILE_DIFFERENCES_MAX) {
		found->is_cut = true;
		return;
	}
	struct file_difference difference = { xstrdup(path), FILE_WAS_MODIFIED };
	if (files[BEFORE]) {
		difference.old_mode = files[BEFORE]->mode;
		difference.old_size = files[BEFORE]->size;
	} else {
		difference.kind = FILE_WAS_ADDED;
	}
	if (files[AFTER]) {
		difference.new_mode = files[AFTER]->mode;
		difference.new_size = files[AFTER]->size;
	} else {
		difference.kind = FILE_WAS_DELETED;
	}
	*array_add(found->items, found->count) = difference;
}

/* One of the files may be NULL. */
static int compare_entry(struct walk *walk, const char *folder, const char *name,
			 const struct listed_file *const files[SIDES], struct error *err)
{
	struct path path = path_of("%s/%s", folder, name);
	if (!*path.text)
		return error_set(err, ERR_PRECONDITION, "a path is too long to compare, in %.200s",
				 folder);
	add_folder_if_changed(walk, path.text, files);
	if (!is_selected(walk, path.text))
		return 0;
	bool is_different = true;
	if (files[BEFORE] && files[AFTER] &&
	    compare_files(walk, path.text, files, &is_different, err) < 0)
		return -1;
	if (is_different)
		add_difference(walk->found, path.text, files);
	return 0;
}

static int compare_listings(struct walk *walk, const char *folder,
			    const struct listing_of_folder *before,
			    const struct listing_of_folder *after, struct error *err)
{
	size_t in_before = 0, in_after = 0;
	while (in_before < before->count || in_after < after->count) {
		const struct listed_file *files[SIDES] = { 0 };
		const char *name = NULL;
		int order = in_before < before->count ? -1 : 1;
		if (in_before < before->count && in_after < after->count)
			order = strcmp(before->files[in_before].name, after->files[in_after].name);
		if (order <= 0) {
			files[BEFORE] = &before->files[in_before++];
			name = files[BEFORE]->name;
		}
		if (order >= 0) {
			files[AFTER] = &after->files[in_after++];
			name = files[AFTER]->name;
		}
		if (compare_entry(walk, folder, name, files, err) < 0)
			return -1;
	}
	return 0;
}

static int compare_folder(struct walk *walk, struct folder folder, struct error *err)
{
	scoped(listing_of_folder) before = { 0 }, after = { 0 };
	const char *path = *folder.path ? folder.path : "/";
	if (folder.is_on[BEFORE] && list_folder(walk->links[BEFORE], path, &before, err) < 0)
		return -1;
	if (folder.is_on[AFTER] && list_folder(walk->links[AFTER], path, &after, err) < 0)
		return -1;
	return compare_listings(walk, folder.path, &before, &after, err);
}

static int by_path(const void *first, const void *second)
{
	const struct file_difference *one = first, *other = second;
	return strcmp(one->path, other->path);
}

int tree_diff(struct file_link *before, struct file_link *after, const struct strings *paths,
	      struct file_differences *found, struct error *err)
{
	scoped(walk) walk = { { before, after }, paths, .found = found };
	if (list_changed_folders(before, after, &walk.changed_folders, err) < 0)
		return -1;
	*array_add(walk.folders, walk.folder_count) =
		(struct folder){ xstrdup(""), { true, true } };
	for (size_t i = 0; i < walk.folder_count && !found->is_cut; i++)
		if (compare_folder(&walk, walk.folders[i], err) < 0)
			return -1;
	if (found->count)
		qsort(found->items, found->count, sizeof(*found->items), by_path);
	return 0;
}

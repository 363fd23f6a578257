#include "node/storage/space_files.h"

#include <errno.h>
#include <fts.h>
#include <sys/stat.h>

#include "base/array.h"
#include "base/clock.h"
#include "node/storage/artifacts.h"
#include "node/storage/snapshot_files.h"
#include "node/storage/spare_marks.h"
#include "node/storage/template_files.h"

const char *const space_folders[] = {
	MACHINES, SNAPSHOTS, TEMPLATES, ARTIFACTS, UNCLAIMED, "bases", "uploads", NULL,
};

struct search {
	struct space_survey *survey;
	struct space_files *files;
	struct strings booted_folders, booted_images; /* in step */
	struct strings claimed;                       /* the paths that parts have named */
};

static void search_clear(struct search *search)
{
	strings_clear(&search->booted_folders);
	strings_clear(&search->booted_images);
	strings_clear(&search->claimed);
}

static void walk_leaves_scope(FTS **walk)
{
	if (*walk)
		fts_close(*walk);
}

static void add_file(struct search *search, const FTSENT *entry, const struct space_part *part)
{
	*array_add(search->files->items, search->files->count) = (struct space_file){
		.path = xstrdup(entry->fts_path),
		.device = entry->fts_statp->st_dev,
		.inode = entry->fts_statp->st_ino,
		.links = entry->fts_statp->st_nlink,
		.holder = part->holder,
		.is_pinned = part->is_pinned,
	};
	search->survey->holders[part->holder].has_files = true;
}

/* `root` is a file or a folder. Only the root itself is followed if it is a symbolic link. */
static int add_tree(struct search *search, const char *root, const struct space_part *part,
		    struct error *err)
{
	if (now_ms() >= search->survey->deadline)
		return 0;
	char *const roots[] = { (char *)root, NULL };
	__attribute__((cleanup(walk_leaves_scope))) FTS *walk =
		fts_open(roots, FTS_COMFOLLOW | FTS_PHYSICAL | FTS_NOCHDIR, NULL);
	if (!walk)
		return error_sys(err, "list %s", root);
	for (const FTSENT *entry; (entry = fts_read(walk));)
		if (entry->fts_info == FTS_F)
			add_file(search, entry, part);
	return 0;
}

static int claim_tree(struct search *search, const char *root, const struct space_part *part,
		      struct error *err)
{
	if (search->survey->covers_host)
		strings_add(&search->claimed, "%s", root);
	return add_tree(search, root, part, err);
}

static int list_if_present(const char *folder, struct strings *names, struct error *err)
{
	if (folder_list(AT_FDCWD, folder, names, err) == 0)
		return 0;
	return err->errnum == ENOENT ? 0 : -1;
}

static int find_booted_templates(struct search *search, struct error *err)
{
	scoped(strings) names = { 0 };
	if (list_if_present(TEMPLATES, &names, err) < 0)
		return -1;
	for (size_t i = 0; i < names.count; i++) {
		struct path folder = path_of(TEMPLATES "/%s", names.items[i]);
		struct manifest manifest;
		struct error ignored; /* a folder without a manifest belongs to no image */
		if (manifest_load(folder.text, &manifest, &ignored) < 0)
			continue;
		strings_add(&search->booted_folders, "%s", folder.text);
		strings_add(&search->booted_images, "%s", manifest.image.hex);
	}
	return 0;
}

static int add_image(struct search *search, const struct space_part *part, struct error *err)
{
	for (size_t i = 0; i < search->booted_images.count; i++) {
		if (!text_equal(search->booted_images.items[i], part->name))
			continue;
		if (claim_tree(search, search->booted_folders.items[i], part, err) < 0)
			return -1;
	}
	return claim_tree(search, artifact_path(part->name).text, part, err);
}

static int add_part(struct search *search, const struct space_part *part, struct error *err)
{
	if (part->type == PART_MACHINE)
		return claim_tree(search, files_of(part->name).folder, part, err);
	if (part->type == PART_SNAPSHOT)
		return claim_tree(search, snapshot_files(part->name).folder, part, err);
	return add_image(search, part, err);
}

/* Gives each entry of the folder that no part has named a holder of its own. */
static int add_unclaimed(struct search *search, const char *folder, struct error *err)
{
	scoped(strings) names = { 0 };
	if (list_if_present(folder, &names, err) < 0)
		return -1;
	for (size_t i = 0; i < names.count; i++) {
		struct path path = path_of("%s/%s", folder, names.items[i]);
		if (strings_contain_sorted(&search->claimed, path.text))
			continue;
		bool is_spare = text_equal(folder, MACHINES) && spare_is_marked(names.items[i]);
		const struct space_part part = { .holder = (uint32_t)search->survey->holder_count };
		space_add_holder(search->survey, is_spare ? SPACE_SPARES : SPACE_OTHER);
		if (add_tree(search, path.text, &part, err) < 0)
			return -1;
	}
	return 0;
}

static bool is_same_inode(const struct space_file *a, const struct space_file *b)
{
	return a->device == b->device && a->inode == b->inode;
}

static int by_inode_and_path(const void *first, const void *second)
{
	const struct space_file *a = first, *b = second;
	if (a->device != b->device)
		return a->device < b->device ? -1 : 1;
	if (a->inode != b->inode)
		return a->inode < b->inode ? -1 : 1;
	return strcmp(a->path, b->path);
}

static int by_holder(const void *first, const void *second)
{
	const struct space_file *a = first, *b = second;
	return (a->holder > b->holder) - (a->holder < b->holder);
}

/* Numbers the inode of the file at `first`, and returns the index of the next inode's first file.
 * Several holders may name one path, which is still one link. */
static size_t match_links(struct space_files *files, size_t first)
{
	struct space_file *items = files->items;
	size_t end = first + 1, links_found = 1;
	for (; end < files->count && is_same_inode(&items[first], &items[end]); end++)
		links_found += !text_equal(items[end - 1].path, items[end].path);
	for (size_t i = first; i < end; i++) {
		items[i].number = (uint32_t)first;
		items[i].is_pinned |= links_found < items[i].links;
	}
	return end;
}

static void match_all_links(struct space_files *files)
{
	if (!files->count)
		return;
	qsort(files->items, files->count, sizeof(*files->items), by_inode_and_path);
	for (size_t first = 0; first < files->count;)
		first = match_links(files, first);
	qsort(files->items, files->count, sizeof(*files->items), by_holder);
}

int space_files_find(struct space_survey *survey, struct space_files *files, struct error *err)
{
	scoped(search) search = { survey, files };
	if (find_booted_templates(&search, err) < 0)
		return -1;
	for (size_t i = 0; i < survey->part_count; i++)
		if (add_part(&search, &survey->parts[i], err) < 0)
			return -1;
	strings_sort(&search.claimed);
	for (const char *const *folder = space_folders; survey->covers_host && *folder; folder++)
		if (add_unclaimed(&search, *folder, err) < 0)
			return -1;
	match_all_links(files);
	return 0;
}

void space_files_clear(struct space_files *files)
{
	for (size_t i = 0; i < files->count; i++)
		free(files->items[i].path);
	free(files->items);
	*files = (struct space_files){ 0 };
}

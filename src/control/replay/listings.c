#include "control/replay/listings.h"

#include <inttypes.h>

#include "base/array.h"
#include "base/fiber.h"

#define LISTED_BYTES_MAX MIB(64)
#define BYTES_PER_ITEM 96 /* besides its texts */
#define PAGE_ENTRIES 10000
#define FINGERPRINT_DIGITS 16

void listing_of_folder_clear(struct listing_of_folder *listing)
{
	for (size_t i = 0; i < listing->count; i++) {
		free(listing->files[i].name);
		free(listing->files[i].target);
	}
	free(listing->files);
	*listing = (struct listing_of_folder){ 0 };
}

static void add_file(void *context, const struct file_info *info)
{
	struct listing_of_folder *listing = context;
	const char *name = strrchr(info->path.text, '/') + 1;
	*array_add(listing->files, listing->count) = (struct listed_file){
		xstrdup(name), xstrdup(info->target.text), info->mode, info->uid, info->gid,
		info->size,    info->changed_ns,
	};
	listing->bytes += BYTES_PER_ITEM + strlen(name) + strlen(info->target.text);
}

int list_folder(struct file_link *link, const char *path, struct listing_of_folder *listing,
		struct error *err)
{
	struct folder_page page = { .limit = PAGE_ENTRIES };
	do {
		if (listing->bytes > LISTED_BYTES_MAX)
			return error_set(err, ERR_PRECONDITION,
					 "%.300s has too many files to compare", path);
		page.has_more = false;
		if (guest_list_page(link, path, &page, add_file, listing, err) < 0)
			return -1;
		/* A page that is full ends before the guest's answer does. */
		if (page.has_more && file_link_skip_rest(link, FILE_LIST_MAX, err) < 0)
			return -1;
	} while (page.has_more);
	return 0;
}

/* Each item is a folder's fingerprint in hex, and then its path. */
static int list_fingerprints(struct file_link *link, struct strings *items, struct error *err)
{
	file_link_ask(link, FILE_FINGERPRINTS, "/", NULL);
	for (size_t bytes = 0; bytes <= LISTED_BYTES_MAX; fiber_share()) {
		struct bytes entry;
		int found = file_link_more(link, FR_ENTRY, &entry, err);
		if (found <= 0) {
			strings_sort(items);
			return found;
		}
		const char *path = field_get_text(entry, FF_PATH);
		if (!text_after(path, "/"))
			return file_link_garbled(err);
		strings_add(items, "%0*" PRIx64 "%s", FINGERPRINT_DIGITS,
			    field_get_u64(entry, FF_FINGERPRINT), path);
		bytes += BYTES_PER_ITEM + entry.len;
	}
	return error_set(err, ERR_PRECONDITION, "the sandbox has too many folders to compare");
}

static void add_unmatched(const struct strings *own, const struct strings *other,
			  struct strings *folders)
{
	for (size_t i = 0; i < own->count; i++) {
		const char *path = own->items[i] + FINGERPRINT_DIGITS;
		if (!strings_contain_sorted(other, own->items[i]))
			strings_add(folders, "%s%s", path, text_equal(path, "/") ? "" : "/");
		fiber_share();
	}
}

int list_changed_folders(struct file_link *before, struct file_link *after, struct strings *folders,
			 struct error *err)
{
	scoped(strings) old = { 0 }, new = { 0 };
	if (list_fingerprints(before, &old, err) < 0 || list_fingerprints(after, &new, err) < 0)
		return -1;
	add_unmatched(&old, &new, folders);
	add_unmatched(&new, &old, folders);
	strings_sort(folders);
	return 0;
}

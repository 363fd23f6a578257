#include "node/remote/copies.h"

#include <errno.h>

#include "base/array.h"
#include "base/fiber.h"
#include "node/remote/bases.h"
#include "node/remote/references.h"
#include "node/remote/shared.h"
#include "node/storage/artifacts.h"
#include "node/storage/disk_room.h"
#include "node/storage/snapshot_files.h"
#include "node/storage/spare_marks.h"

static int list_if_there(const char *folder, struct strings *names, struct error *err)
{
	if (folder_list(AT_FDCWD, folder, names, err) < 0 && err->errnum != ENOENT)
		return -1;
	strings_sort(names);
	return 0;
}

/* Half of a snapshot counts too, since it still has to be dropped. */
static bool is_snapshot(const char *id)
{
	return id_valid(id, SNAPSHOT_PREFIX);
}

/* A pool marks a spare before it makes the folder, and unmarks it after the folder has gone. */
static bool is_sandbox(const char *id)
{
	if (!id_valid(id, SANDBOX_PREFIX) || spare_is_marked(id))
		return false;
	return file_exists(AT_FDCWD, files_of(id).folder);
}

static int list_chosen(const char *folder, bool (*is_chosen)(const char *), struct strings *chosen,
		       struct error *err)
{
	scoped(strings) names = { 0 };
	if (list_if_there(folder, &names, err) < 0)
		return -1;
	for (size_t i = 0; i < names.count; i++)
		if (is_chosen(names.items[i]))
			strings_add(chosen, "%s", names.items[i]);
	return 0;
}

static int list_folders(void *arg, struct error *err)
{
	struct holdings *holdings = arg;
	if (bases_drop_unused(err) < 0)
		return -1;
	if (list_chosen(SNAPSHOTS, is_snapshot, &holdings->snapshots, err) < 0)
		return -1;
	return list_chosen(MACHINES, is_sandbox, &holdings->sandboxes, err);
}

/* Also removes the marks of images that have gone. It runs on the fibers' thread, so that no mark
 * is made between the look and the removal.  */
static int list_images(struct strings *images, struct error *err)
{
	scoped(strings) marks = { 0 };
	if (list_if_there(IMAGE_MARKS, &marks, err) < 0)
		return -1;
	for (size_t i = 0; i < marks.count; i++) {
		if (shared_has_artifact(marks.items[i]))
			strings_add(images, "%s", marks.items[i]);
		else
			unlink(path_of(IMAGE_MARKS "/%s", marks.items[i]).text);
	}
	return 0;
}

int holdings_list(struct holdings *holdings, struct error *err)
{
	if (list_images(&holdings->images, err) < 0)
		return -1;
	return fiber_offload(list_folders, holdings, err);
}

void holdings_clear(struct holdings *holdings)
{
	strings_clear(&holdings->images);
	strings_clear(&holdings->snapshots);
	strings_clear(&holdings->sandboxes);
}

void copies_clear(struct copies *copies)
{
	free(copies->items);
	*copies = (struct copies){ 0 };
}

struct listing {
	struct holdings held;
	struct strings images_in_use;
	struct copies *copies;
};

static void listing_clear(struct listing *listing)
{
	holdings_clear(&listing->held);
	strings_clear(&listing->images_in_use);
}

static struct copy *add_copy(struct copies *copies, enum copy_kind kind, const char *name,
			     uint64_t bytes)
{
	struct copy *copy = array_add(copies->items, copies->count);
	*copy = (struct copy){ kind, .mib = disk_mib_of(bytes) };
	text_copy(copy->name, name);
	return copy;
}

static uint64_t bytes_of_folder(const struct machine_files *files)
{
	uint64_t bytes = 0;
	for (const char *const *name = referenced_files; *name; name++)
		bytes += files_bytes(files, *name);
	return bytes;
}

/* Spares and drafts count too. */
static int note_images_in(const char *parent, struct strings *in_use, struct error *err)
{
	scoped(strings) names = { 0 };
	if (list_if_there(parent, &names, err) < 0)
		return -1;
	for (size_t i = 0; i < names.count; i++) {
		struct manifest manifest;
		struct path folder = path_of("%s/%s", parent, names.items[i]);
		if (manifest_load(folder.text, &manifest, &(struct error){ 0 }) == 0)
			strings_add(in_use, "%s", manifest.image.hex);
	}
	return 0;
}

static int add_images(struct listing *listing, struct error *err)
{
	if (note_images_in(MACHINES, &listing->images_in_use, err) < 0)
		return -1;
	if (note_images_in(SNAPSHOTS, &listing->images_in_use, err) < 0)
		return -1;
	strings_sort(&listing->images_in_use);
	for (size_t i = 0; i < listing->held.images.count; i++) {
		const char *digest = listing->held.images.items[i];
		if (!strings_contain_sorted(&listing->images_in_use, digest))
			add_copy(listing->copies, COPY_OF_IMAGE, digest, artifact_size(digest));
	}
	return 0;
}

static int add_references(struct copies *copies, struct error *err)
{
	scoped(strings) names = { 0 };
	if (list_chosen(BASES, reference_name_valid, &names, err) < 0)
		return -1;
	for (size_t i = 0; i < names.count; i++) {
		struct machine_files files = reference_files(names.items[i]);
		struct copy *copy = add_copy(copies, COPY_AS_REFERENCE, names.items[i],
					     bytes_of_folder(&files));
		copy->owner = reference_owner(names.items[i]);
	}
	return 0;
}

static int measure_all(void *arg, struct error *err)
{
	struct listing *listing = arg;
	const struct holdings *held = &listing->held;
	for (size_t i = 0; i < held->snapshots.count; i++) {
		struct machine_files files = snapshot_files(held->snapshots.items[i]);
		add_copy(listing->copies, COPY_OF_SNAPSHOT, held->snapshots.items[i],
			 bytes_of_folder(&files));
	}
	for (size_t i = 0; i < held->sandboxes.count; i++) {
		struct machine_files files = files_of(held->sandboxes.items[i]);
		if (files_have(&files, ARCHIVE_MARK))
			add_copy(listing->copies, COPY_OF_MACHINE, held->sandboxes.items[i],
				 bytes_of_folder(&files));
	}
	if (add_references(listing->copies, err) < 0)
		return -1;
	return add_images(listing, err);
}

int copies_list(struct copies *copies, struct error *err)
{
	scoped(listing) listing = { .copies = copies };
	if (holdings_list(&listing.held, err) < 0)
		return -1;
	return fiber_offload(measure_all, &listing, err);
}

#include "node/remote/references.h"

#include <stdio.h>

#include "base/fd.h"
#include "base/fiber.h"
#include "node/remote/bases.h"
#include "node/storage/checksums.h"
#include "node/storage/snapshot_files.h"

#define OWNER_FILE "owner"

const char *const *const referenced_files = STRINGS(VM_DISK, VM_MEMORY, INPUTS_FILE, TRAFFIC_FILE);

bool reference_name_valid(const char *name)
{
	return id_valid(name, ARCHIVE_PREFIX) || id_valid(name, SNAPSHOT_PREFIX);
}

struct machine_files reference_files(const char *name)
{
	struct machine_files files = { 0 };
	text_print(files.folder, BASES "/%s", name);
	return files;
}

bool reference_find(const char *name, struct machine_files *files)
{
	if (!reference_name_valid(name))
		return false;
	*files = reference_files(name);
	if (files_have(files, OWNER_FILE))
		return true;
	*files = snapshot_files(name);
	return files_have(files, MANIFEST_FILE);
}

struct id reference_owner(const char *name)
{
	struct machine_files files = reference_files(name);
	scoped(buffer) text = { 0 };
	struct id owner = { "" };
	if (file_read(AT_FDCWD, files_path(&files, OWNER_FILE).text, &text, &(struct error){ 0 }) ==
	    0)
		text_copy(owner.text, buffer_text(&text));
	return owner;
}

/* Returns the copy's descriptor. */
static int clone_file(const struct machine_files *source, const char *name, int dir,
		      struct error *err)
{
	auto_fd int from = open(files_path(source, name).text, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
	if (from < 0)
		return error_sys(err, "open %s", files_path(source, name).text);
	auto_fd int to = openat(dir, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (to < 0)
		return error_sys(err, "copy %s", name);
	if (file_clone(from, to, err) < 0)
		return -1;
	return fd_take(&to);
}

static bool link_file(const struct machine_files *source, const char *name, int dir)
{
	return linkat(AT_FDCWD, files_path(source, name).text, dir, name, 0) == 0;
}

/* Without them, the next checksum only takes longer. */
static void link_sums(const struct machine_files *source, int dir)
{
	link_file(source, DISK_SUMS, dir);
	link_file(source, MEMORY_SUMS, dir);
}

int reference_clone(const struct machine_files *reference, const struct strings *names, int dir,
		    struct error *err)
{
	for (size_t i = 0; i < names->count; i++) {
		auto_fd int copy = clone_file(reference, names->items[i], dir, err);
		if (copy < 0)
			return -1;
	}
	link_sums(reference, dir);
	return 0;
}

struct keeping {
	const char *name, *owner;
	const struct machine_files *source;
	bool is_immutable;
	struct machine_files draft;
};

static int keep_file(const struct keeping *keeping, const char *name, int dir, struct error *err)
{
	const struct machine_files *source = keeping->source;
	bool is_memory = text_equal(name, VM_MEMORY); /* which a save replaces, and never writes */
	if (!files_have(source, name) || (is_memory && !files_have(source, VM_STATE)))
		return 0;
	if ((is_memory || keeping->is_immutable) && link_file(source, name, dir))
		return 0;
	auto_fd int copy = clone_file(source, name, dir, err);
	if (copy < 0)
		return -1;
	if (fsync(copy) < 0)
		return error_sys(err, "sync %s", name);
	return 0;
}

/* A crash leaves the reference whole, or none. */
static int fill_and_rename(void *arg, struct error *err)
{
	const struct keeping *keeping = arg;
	const char *draft = keeping->draft.folder;
	if (folder_ensure(AT_FDCWD, BASES, 0700, err) < 0)
		return -1;
	if (folder_ensure(AT_FDCWD, draft, 0700, err) < 0)
		return -1;
	auto_fd int dir = open(draft, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (dir < 0)
		return error_sys(err, "open %s", draft);
	for (const char *const *name = referenced_files; *name; name++)
		if (keep_file(keeping, *name, dir, err) < 0)
			return -1;
	link_sums(keeping->source, dir);
	if (file_replace(dir, OWNER_FILE, bytes_of_text(keeping->owner), 0600, err) < 0)
		return -1;
	if (rename(draft, reference_files(keeping->name).folder) < 0)
		return error_sys(err, "keep a copy of %s", keeping->name);
	return 0;
}

int reference_keep(const char *name, const char *owner, const struct machine_files *source,
		   bool is_immutable, struct error *err)
{
	struct machine_files existing = reference_files(name);
	if (files_have(&existing, OWNER_FILE))
		return 0;
	struct keeping keeping = { name, owner, source, is_immutable,
				   files_of(id_new("draft-").text) };
	if (fiber_offload(fill_and_rename, &keeping, err) == 0)
		return 0;
	files_offload(files_remove, &keeping.draft, &(struct error){ 0 });
	return -1;
}

int reference_drop(const char *name, struct error *err)
{
	struct machine_files files = reference_files(name);
	if (!reference_name_valid(name))
		return 0;
	return files_discard(&files, err);
}

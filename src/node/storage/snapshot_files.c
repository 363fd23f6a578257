#include "node/storage/snapshot_files.h"

#include <stdio.h>

#include "base/fiber.h"

struct machine_files snapshot_files(const char *id)
{
	struct machine_files files = { 0 };
	text_print(files.folder, SNAPSHOTS "/%s", id);
	return files;
}

struct machine_files snapshot_draft_files(const char *id)
{
	return files_of(path_of("draft+%s", id).text);
}

int snapshot_files_open(const char *id, bool verify, struct machine_files *files, struct error *err)
{
	*files = snapshot_files(id);
	if (manifest_load(files->folder, &files->manifest, err) < 0) {
		if (err->kind == ERR_INTERNAL)
			error_set(err, ERR_PRECONDITION,
				  "its file '" MANIFEST_FILE "' is damaged or missing");
		return error_wrap(err, "snapshot %s", id);
	}
	if (verify && files_verify(files, err) < 0)
		return error_wrap(err, "snapshot %s", id);
	return 0;
}

static int move_draft(void *id, struct error *err)
{
	struct machine_files draft = snapshot_draft_files(id);
	struct machine_files final = snapshot_files(id);
	if (rename(draft.folder, final.folder) < 0)
		return error_sys(err, "store %s", final.folder);
	return file_sync(AT_FDCWD, SNAPSHOTS, err);
}

int snapshot_files_publish(const char *id, struct error *err)
{
	struct machine_files draft = snapshot_draft_files(id);
	if (files_seal(&draft, err) < 0)
		return -1;
	return fiber_offload(move_draft, (void *)id, err);
}

static int remove_folder(const struct machine_files *files, struct error *err)
{
	if (tree_remove(AT_FDCWD, files->folder, err) < 0)
		return -1;
	return file_sync(AT_FDCWD, SNAPSHOTS, err);
}

int snapshot_files_remove(const char *id, struct error *err)
{
	struct machine_files files = snapshot_files(id);
	return files_offload(remove_folder, &files, err);
}

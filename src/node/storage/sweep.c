#include "node/storage/sweep.h"

#include "base/fiber.h"
#include "node/storage/artifacts.h"
#include "node/storage/snapshot_files.h"

/* A folder that has no disk yet is still being made, from artifacts that others keep. */
static bool holds_users_data(const char *folder, const char *name)
{
	if (!id_valid(name, SANDBOX_PREFIX) && !id_valid(name, SNAPSHOT_PREFIX))
		return false;
	return !file_is_absent(AT_FDCWD, path_of("%s/" VM_DISK, folder).text);
}

static int list_needed(const char *parent, struct strings *kept, struct error *err)
{
	scoped(strings) names = { 0 };
	if (folder_list(AT_FDCWD, parent, &names, err) < 0)
		return -1;
	for (size_t i = 0; i < names.count; i++) {
		struct path folder = path_of("%s/%s", parent, names.items[i]);
		struct manifest manifest;
		if (manifest_load(folder.text, &manifest, err) == 0)
			manifest_list_artifacts(&manifest, kept);
		else if (holds_users_data(folder.text, names.items[i]))
			return -1;
	}
	return 0;
}

static int sweep(void *kept, struct error *err)
{
	if (list_needed(MACHINES, kept, err) < 0)
		return -1;
	if (list_needed(SNAPSHOTS, kept, err) < 0)
		return -1;
	bool has_unclaimed = !file_is_absent(AT_FDCWD, UNCLAIMED);
	if (has_unclaimed && list_needed(UNCLAIMED, kept, err) < 0)
		return -1;
	return artifacts_remove_except(kept, err);
}

int sweep_artifacts(struct strings *kept, struct error *err)
{
	return fiber_offload(sweep, kept, err);
}

#include "control/volumes/mounts.h"

#include "base/file.h"
#include "schema/tables.h"

// clang-format off
const struct schema mount_path_schema = { TYPE_TEXT, LIMITS(2, MOUNT_PATH_SIZE - 1) };

const struct schema mount_schema = { TYPE_STRICT_OBJECT, "VolumeMount",
	"A volume, and where a sandbox has it.", FIELDS(
	{ "volume_id", LENGTH(1, VOLUME_NAME_SIZE - 1), "The volume's id or name.", REQUIRED },
	{ "mount", &mount_path_schema,
	  "An absolute path in the sandbox. It is made if it is missing.", REQUIRED },
	{ "permissions", CHOICE("read_write", "read_only"),
	  "What the sandbox may do, even as root.", .preset = "read_write" },
) };

const struct schema mounts_schema = { TYPE_ARRAY, .items = &mount_schema, LIMITS(0, VOLUME_MOUNTS_MAX) };
// clang-format on

/* A path has one spelling, by which the mount is later named. */
static bool is_plain_path(const char *path)
{
	for (const char *at = path; *at; at++)
		if ((unsigned char)*at < ' ')
			return false;
	for (const char *at = path; *at;) {
		if (*at++ != '/')
			return false;
		size_t length = strcspn(at, "/");
		if (length <= strlen("..") && strspn(at, ".") >= length)
			return false;
		at += length;
	}
	return true;
}

int check_mount_path(const char *path, struct error *err)
{
	if (schema_check_text(&mount_path_schema, "mount", path, err) < 0)
		return -1;
	if (!is_plain_path(path))
		return error_field(err, "mount",
				   "a mount needs an absolute path, with no . or .. in it and no "
				   "slash at its end");
	static const char *const reserved[] = { "/dev", "/proc", "/sys", GUEST_OWN_FOLDER };
	FOREACH(folder, reserved)
		if (path_is_within(path, *folder))
			return error_field(err, "mount", "nothing can be mounted in %s", *folder);
	return 0;
}

static const char *path_of_mount(const json_t *mount)
{
	return json_get_text(mount, "mount");
}

static int find_volume(struct db *db, const struct sandbox *sandbox, const char *id_or_name,
		       struct volume *volume, struct error *err)
{
	if (volume_find_for(db, sandbox->org_id, &sandbox->scope, id_or_name, volume, err) == 0)
		return 0;
	if (err->kind != ERR_NOT_FOUND)
		return -1;
	error_set(err, ERR_NOT_FOUND, "there is no volume '%s' in the sandbox's scope", id_or_name);
	error_add_detail(err, "resource", "volume");
	return -1;
}

/* A mount comes after those that it lies in. */
static int insert(json_t *mounts, json_t *mount, struct error *err)
{
	const char *path = path_of_mount(mount);
	size_t place = 0;
	for (; place < json_array_size(mounts); place++) {
		int order = strcmp(path_of_mount(json_array_get(mounts, place)), path);
		if (order == 0)
			return error_set(err, ERR_CONFLICT, "a volume is mounted at %s already",
					 path);
		if (order > 0)
			break;
	}
	if (json_array_size(mounts) == VOLUME_MOUNTS_MAX)
		return error_field(err, "mount", "a sandbox may have %d mounts", VOLUME_MOUNTS_MAX);
	return json_array_insert(mounts, place, mount);
}

static int add_mount(struct db *db, const struct sandbox *sandbox, const json_t *requested,
		     const char *node_id, json_t *mounts, struct error *err)
{
	struct volume volume;
	if (db_lock(db, volumes_lock_name(sandbox->org_id).text, LOCK_SHARED, err) < 0)
		return -1;
	if (check_mount_path(path_of_mount(requested), err) < 0 ||
	    find_volume(db, sandbox, json_get_text(requested, "volume_id"), &volume, err) < 0)
		return -1;
	if (node_id && !volume.is_shared && !text_equal(volume.node_id, node_id))
		return error_set(err, ERR_PRECONDITION,
				 "the volume %s lies on the node %s, and the sandbox on another",
				 volume.name, volume.node_id);
	// clang-format off
	json_auto_t *mount = json_pack("{ss ss ss ss sb}",
		"volume_id", volume.id,
		"name", volume.name,
		"mount", path_of_mount(requested),
		"permissions", json_get_text(requested, "permissions") ?: "read_write",
		"is_shared", volume.is_shared != 0);
	// clang-format on
	return insert(mounts, mount, err);
}

static json_t *copy_of_mounts(const struct sandbox *sandbox)
{
	return sandbox->volume_mounts ? json_copy(sandbox->volume_mounts) : json_array();
}

int mounts_add(struct db *db, struct sandbox *sandbox, const json_t *requested, const char *node_id,
	       struct error *err)
{
	if (schema_check(&mounts_schema, "volume_mounts", requested, err) < 0)
		return -1;
	json_auto_t *mounts = copy_of_mounts(sandbox);
	for (size_t i = 0; i < json_array_size(requested); i++)
		if (add_mount(db, sandbox, json_array_get(requested, i), node_id, mounts, err) < 0)
			return -1;
	json_replace(&sandbox->volume_mounts, mounts);
	return 0;
}

int mounts_remove(struct sandbox *sandbox, const char *path, struct error *err)
{
	json_auto_t *kept = json_array();
	for (size_t i = 0; i < json_array_size(sandbox->volume_mounts); i++) {
		json_t *mount = json_array_get(sandbox->volume_mounts, i);
		if (!text_equal(path_of_mount(mount), path))
			json_array_append(kept, mount);
	}
	if (json_array_size(kept) == json_array_size(sandbox->volume_mounts))
		return error_set(
			err, ERR_NOT_FOUND,
			"no volume is mounted at %s; a local folder goes when its client ends",
			path);
	json_replace(&sandbox->volume_mounts, kept);
	return 0;
}

struct mount_needs mounts_needs(const struct sandbox *sandbox)
{
	struct mount_needs needs = { 0 };
	for (size_t i = 0; i < json_array_size(sandbox->volume_mounts); i++) {
		bool is_shared =
			json_get_bool(json_array_get(sandbox->volume_mounts, i), "is_shared");
		needs.volume_dir |= is_shared;
		needs.own_node |= !is_shared;
	}
	return needs;
}

int mounts_find_needs(struct db *db, const struct sandbox *sandbox, struct mount_needs *needs,
		      struct error *err)
{
	*needs = mounts_needs(sandbox);
	for (size_t i = 0; i < json_array_size(sandbox->volume_mounts); i++) {
		const json_t *mount = json_array_get(sandbox->volume_mounts, i);
		struct volume volume;
		if (volume_find(db, json_get_text(mount, "volume_id"), &volume, err) < 0)
			return -1;
		if (!volume.is_shared)
			text_copy(needs->that_node_id.text, volume.node_id);
	}
	return 0;
}

int mounts_find_for_node(struct db *db, struct volume_keeper *keeper, const char *sandbox_id,
			 struct volume_mounts *mounts, struct error *err)
{
	json_auto_t *recorded = sandbox_find_mounts(db, sandbox_id, err);
	if (!recorded)
		return -1;
	mounts->count = lesser(json_array_size(recorded), VOLUME_MOUNTS_MAX);
	for (size_t i = 0; i < mounts->count; i++) {
		const json_t *mount = json_array_get(recorded, i);
		struct volume volume;
		if (volume_find(db, json_get_text(mount, "volume_id"), &volume, err) < 0)
			return -1;
		bool is_read_only = !text_equal(json_get_text(mount, "permissions"), "read_write");
		mounts->items[i].volume = volume_access_of(&volume, is_read_only);
		text_copy(mounts->items[i].path, path_of_mount(mount));
		if (!is_read_only)
			volume_keeper_watch(keeper, volume.id);
	}
	return 0;
}

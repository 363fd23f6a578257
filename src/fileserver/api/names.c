#include "fileserver/api/names.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "base/temp_file.h"
#include "share/contents.h"

#define DEPTH_MAX 1024

static uint64_t nanoseconds_of(struct timespec time)
{
	return (uint64_t)greater(time.tv_sec, 0) * 1000000000 + (uint64_t)time.tv_nsec;
}

int send_entry(const struct call *call, const char *path, const struct tree_file *file,
	       struct error *err)
{
	const struct share_attributes *attributes = &file->attributes;
	scoped(buffer) fields = { 0 }, target = { 0 };
	if (tree_read_link(call->tree, file, &target) == 0)
		field_put_text(&fields, FF_TARGET, buffer_text(&target));
	auto_free char *absolute = xformat("/%s", path + strspn(path, "/"));
	field_put_text(&fields, FF_PATH, absolute);
	field_put_u64(&fields, FF_MODE, attributes->mode);
	field_put_u64(&fields, FF_SIZE, attributes->size);
	field_put_u64(&fields, FF_UID, attributes->uid);
	field_put_u64(&fields, FF_GID, attributes->gid);
	field_put_u64(&fields, FF_LINKS, attributes->links);
	field_put_u64(&fields, FF_INODE, attributes->inode);
	field_put_u64(&fields, FF_TIME_NS, nanoseconds_of(attributes->modified));
	field_put_u64(&fields, FF_ACCESSED_NS, nanoseconds_of(attributes->accessed));
	field_put_u64(&fields, FF_CHANGED_NS, nanoseconds_of(attributes->changed));
	return records_send(call->records, FR_ENTRY, buffer_bytes(&fields), err);
}

int serve_stat(const struct call *call, struct error *err)
{
	scoped(place) place = PLACE_CLOSED;
	if (place_find(call, call->path, call_number(call, FF_FOLLOW) ? FOLLOWS_LAST : 0, &place) <
	    0)
		return error_sys(err, "stat");
	return send_entry(call, call->path, &place.file, err);
}

struct listing {
	const struct call *call;
	const char *after, *contains;
	uint64_t limit, count;
};

/* One entry more than the limit is sent, so that the daemon can tell that the list was cut. */
static int list(struct listing *listing, const struct tree_file *folder, const char *path,
		uint64_t depth, struct error *err)
{
	scoped(strings) names = { 0 };
	if (folder_list(folder->fd, ".", &names, err) < 0)
		return -1;
	strings_sort(&names);
	for (size_t i = 0; i < names.count && listing->count <= listing->limit; i++) {
		const char *name = names.items[i];
		if (!file_name_is_listed(name, listing->after, listing->contains))
			continue;
		scoped(tree_file) file = TREE_FILE_CLOSED;
		if (text_after(name, TEMP_FILE_PREFIX) ||
		    tree_look_up(listing->call->tree, folder, name, &file) < 0)
			continue;
		auto_free char *inner = xformat("%s/%s", path, name);
		if (send_entry(listing->call, inner, &file, err) < 0)
			return -1;
		listing->count++;
		bool descends = S_ISDIR(file.attributes.mode) && depth > 1;
		if (descends && list(listing, &file, inner, depth - 1, err) < 0)
			return -1;
	}
	return 0;
}

int serve_list(const struct call *call, struct error *err)
{
	scoped(place) place = PLACE_CLOSED;
	if (place_find(call, call->path, FOLLOWS_LAST, &place) < 0)
		return error_sys(err, "list");
	struct listing listing = {
		.call = call,
		.after = field_get_text(call->request, FF_AFTER),
		.contains = field_get_text(call->request, FF_CONTAINS),
		.limit = call_number(call, FF_LIMIT) ?: FILE_LIST_MAX,
	};
	uint64_t depth = lesser(call_number(call, FF_DEPTH), DEPTH_MAX);
	return list(&listing, &place.file, call->path, depth, err);
}

int find_place_to_write(const struct call *call, const char *path, unsigned options,
			struct place *place)
{
	WRITE_TO_TREE(call->tree);
	return place_find(call, path, options | MAY_BE_ABSENT, place);
}

int ensure_folder(const struct call *call, const char *path, unsigned options,
		  const struct new_file *wanted)
{
	WRITE_TO_TREE(call->tree);
	scoped(place) place = PLACE_CLOSED;
	if (place_find(call, path, options | FOLLOWS_LAST | MAY_BE_ABSENT, &place) < 0)
		return -1;
	if (!place_is_taken(&place))
		return tree_make(call->tree, place_name(&place), wanted, &place.file);
	bool will_do = S_ISDIR(place.file.attributes.mode) && !call_number(call, FF_EXCLUSIVE);
	return will_do ? 0 : fail_with(EEXIST);
}

int sync_folder_of(const struct place *place, struct error *err)
{
	return fsync(place->folder.fd) < 0 ? error_sys(err, "sync") : 0;
}

int serve_mkdir(const struct call *call, struct error *err)
{
	struct new_file wanted = { FOLDER_MODE, call->uid, call->gid };
	if (call_has(call, FF_MODE))
		wanted.mode = S_IFDIR | (call_number(call, FF_MODE) & ALLPERMS);
	unsigned options = call_number(call, FF_PARENTS) ? MAKES_PARENTS : 0;
	if (ensure_folder(call, call->path, options, &wanted) < 0)
		return error_sys(err, "create");
	return 0;
}

static int remove_one(struct tree *tree, struct tree_name where, bool is_folder)
{
	WRITE_TO_TREE(tree);
	return tree_remove_name(tree, where, is_folder);
}

static int remove_tree(struct tree *tree, struct tree_name where, int depth);

static int remove_contents(struct tree *tree, struct tree_name where, int depth)
{
	if (depth > DEPTH_MAX)
		return fail_with(ENAMETOOLONG);
	scoped(tree_file) folder = TREE_FILE_CLOSED;
	if (tree_look_up(tree, where.folder, where.name, &folder) < 0)
		return -1;
	scoped(strings) names = { 0 };
	struct error err;
	if (folder_list(folder.fd, ".", &names, &err) < 0)
		return fail_with(err.errnum);
	for (size_t i = 0; i < names.count; i++)
		if (remove_tree(tree, (struct tree_name){ &folder, names.items[i] }, depth + 1) < 0)
			return -1;
	return 0;
}

/* Each name is removed by itself, so that guests get their turns meanwhile. */
static int remove_tree(struct tree *tree, struct tree_name where, int depth)
{
	if (remove_one(tree, where, false) == 0 || errno == ENOENT)
		return 0;
	if (errno != EISDIR || remove_contents(tree, where, depth) < 0)
		return -1;
	return remove_one(tree, where, true);
}

static int remove_place(const struct call *call, struct place *place)
{
	if (!place->path.text[0])
		return fail_with(EINVAL);
	bool is_folder = S_ISDIR(place->file.attributes.mode);
	tree_file_clear(&place->file);
	if (call_number(call, FF_RECURSIVE))
		return remove_tree(call->tree, place_name(place), 0);
	return remove_one(call->tree, place_name(place), is_folder);
}

int serve_remove(const struct call *call, struct error *err)
{
	/* These names are refused, as by rm(1). */
	if (text_among(basename(call->path), STRINGS(".", "..")))
		return error_set(err, ERR_INVALID, "remove");
	scoped(place) place = PLACE_CLOSED;
	if (place_find(call, call->path, 0, &place) < 0)
		return errno == ENOENT ? 0 : error_sys(err, "remove");
	if (remove_place(call, &place) < 0)
		return error_sys(err, "remove");
	return sync_folder_of(&place, err);
}

static int rename_place(const struct call *call, const char *target, struct place *to)
{
	WRITE_TO_TREE(call->tree);
	scoped(place) from = PLACE_CLOSED;
	if (place_find(call, call->path, 0, &from) < 0)
		return -1;
	if (place_find(call, target, MAY_BE_ABSENT, to) < 0)
		return -1;
	tree_file_clear(&to->file);
	scoped(tree_file) moved = TREE_FILE_CLOSED;
	return tree_rename(call->tree, place_name(&from), place_name(to), 0, &moved);
}

int serve_rename(const struct call *call, struct error *err)
{
	const char *target = field_get_text(call->request, FF_TARGET);
	scoped(place) to = PLACE_CLOSED;
	if (rename_place(call, target ? target : "", &to) < 0)
		return error_sys(err, "rename");
	return sync_folder_of(&to, err);
}

static int set_access(const struct call *call, struct place *place)
{
	WRITE_TO_TREE(call->tree);
	if (place_find(call, call->path, FOLLOWS_LAST, place) < 0)
		return -1;
	struct share_attributes wanted = place->file.attributes;
	if (call_has(call, FF_MODE))
		wanted.mode = (wanted.mode & S_IFMT) | (call_number(call, FF_MODE) & ALLPERMS);
	if (call_has(call, FF_UID))
		wanted.uid = (uint32_t)call_number(call, FF_UID);
	if (call_has(call, FF_GID))
		wanted.gid = (uint32_t)call_number(call, FF_GID);
	return tree_set_owner_and_mode(call->tree, &place->file, &wanted);
}

int serve_set_access(const struct call *call, struct error *err)
{
	scoped(place) place = PLACE_CLOSED;
	if (set_access(call, &place) < 0)
		return error_sys(err, "change");
	return send_entry(call, call->path, &place.file, err);
}

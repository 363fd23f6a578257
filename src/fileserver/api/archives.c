#include "fileserver/api/archives.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "archive/pack.h"
#include "base/alloc.h"
#include "base/temp_file.h"
#include "fileserver/api/drafts.h"
#include "fileserver/api/names.h"

static int describe_entry(struct tree *tree, const struct tree_file *file, const char *name,
			  struct tar_entry *entry)
{
	const struct share_attributes *attributes = &file->attributes;
	*entry = (struct tar_entry){
		.type = tar_type_of(attributes->mode),
		.mode = attributes->mode & ALLPERMS,
		.uid = attributes->uid,
		.gid = attributes->gid,
		.size = S_ISREG(attributes->mode) ? attributes->size : 0,
		.major = major(attributes->device),
		.minor = minor(attributes->device),
		.modified = attributes->modified,
	};
	if (!text_copy(entry->name, name))
		return fail_with(ENAMETOOLONG);
	if (!S_ISLNK(attributes->mode))
		return 0;
	scoped(buffer) target = { 0 };
	if (tree_read_link(tree, file, &target) < 0)
		return -1;
	text_copy(entry->link, buffer_text(&target));
	return 0;
}

static int put_entry(const struct call *call, const struct tree_file *file, const char *name,
		     struct error *err)
{
	auto_free struct tar_entry *entry = xrealloc(NULL, sizeof(*entry));
	if (describe_entry(call->tree, file, name, entry) < 0)
		return error_sys(err, "%.300s", name);
	auto_free struct fd_source *state = xrealloc(NULL, sizeof(*state));
	state->fd = file->fd;
	struct byte_source contents = source_of_fd(state);
	struct byte_sink sink = records_data_sink(call->records);
	return tar_put(&sink, entry, entry->size ? &contents : NULL, err);
}

/* The limit on an entry's name bounds the recursion. */
static int pack(const struct call *call, const struct tree_file *file, const char *name,
		struct error *err)
{
	if (S_ISSOCK(file->attributes.mode))
		return 0;
	if (put_entry(call, file, name, err) < 0)
		return -1;
	scoped(strings) names = { 0 };
	if (S_ISDIR(file->attributes.mode) && folder_list(file->fd, ".", &names, err) < 0)
		return error_wrap(err, "%.300s", name);
	strings_sort(&names);
	for (size_t i = 0; i < names.count; i++) {
		if (text_after(names.items[i], TEMP_FILE_PREFIX))
			continue;
		auto_free char *inner_name = xformat("%s/%s", name, names.items[i]);
		scoped(tree_file) inner = TREE_FILE_CLOSED;
		bool is_there = tree_look_up(call->tree, file, names.items[i], &inner) == 0;
		if (!is_there && errno != ENOENT)
			return error_sys(err, "%.300s", inner_name);
		if (is_there && pack(call, &inner, inner_name, err) < 0)
			return -1;
	}
	return 0;
}

int serve_pack(const struct call *call, struct error *err)
{
	scoped(place) place = PLACE_CLOSED;
	if (place_find(call, call->path, call_number(call, FF_FOLLOW) ? FOLLOWS_LAST : 0, &place) <
	    0)
		return error_sys(err, "%.300s", call->path);
	char name[TAR_NAME_MAX];
	pack_name_of(call->path, name);
	if (records_send(call->records, FR_READY, bytes_of("", 0), err) < 0)
		return -1;
	if (pack(call, &place.file, name, err) < 0)
		return -1;
	struct byte_sink sink = records_data_sink(call->records);
	return tar_put_end(&sink, err);
}

static struct new_file new_file_of(const struct call *call, const struct tar_entry *entry)
{
	bool keeps_owners = call_number(call, FF_KEEP_OWNERS);
	return (struct new_file){
		.mode = tar_file_type(entry->type) | (entry->mode & ALLPERMS),
		.uid = keeps_owners ? (uint32_t)entry->uid : call->uid,
		.gid = keeps_owners ? (uint32_t)entry->gid : call->gid,
		.device = makedev(entry->major, entry->minor),
		.target = entry->link,
	};
}

static int draft_hard_link(const struct call *call, struct tar_entry *entry,
			   const struct place *place, struct draft *draft)
{
	if (!tar_name_tidy(entry->link))
		return fail_with(EINVAL);
	auto_free char *path = xformat("%s/%s", call->path, entry->link);
	scoped(place) existing = PLACE_CLOSED;
	if (place_find(call, path, 0, &existing) < 0)
		return -1;
	return draft_link(draft, place, &existing.file);
}

static int draft_entry(const struct call *call, struct tar_reader *reader, struct tar_entry *entry,
		       const struct place *place, struct draft *draft, struct error *err)
{
	if (entry->type == TAR_HARD_LINK)
		return draft_hard_link(call, entry, place, draft) < 0 ? error_sys(err, "link") : 0;
	struct new_file wanted = new_file_of(call, entry);
	if (draft_make(draft, place, &wanted) < 0)
		return error_sys(err, "create");
	struct byte_source contents = tar_contents(reader);
	if (entry->type == TAR_FILE && draft_fill(draft, &contents, err) < 0)
		return -1;
	return draft_set_time(draft, entry->modified) < 0 ? error_sys(err, "write") : 0;
}

/* Fails if a name in `path` that a slash follows is a link. */
static int check_crosses_no_link(const struct call *call, const char *path, struct error *err)
{
	for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
		auto_free char *folder = xformat("%s/%.*s", call->path, (int)(slash - path), path);
		scoped(place) place = PLACE_CLOSED;
		if (place_find(call, folder, 0, &place) < 0)
			return errno == ENOENT ? 0 : error_sys(err, "enter its folder");
		if (S_ISLNK(place.file.attributes.mode))
			return error_set(err, ERR_INVALID, "it lies behind a link");
	}
	return 0;
}

static int confine(const struct call *call, struct tar_entry *entry, struct error *err)
{
	entry->mode &= ~(uint64_t)(S_ISUID | S_ISGID);
	if (entry->type == TAR_HARD_LINK && tar_name_tidy(entry->link) &&
	    check_crosses_no_link(call, entry->link, err) < 0)
		return -1;
	auto_free char *path = xformat("%s%s", entry->name, entry->type == TAR_FOLDER ? "/" : "");
	return check_crosses_no_link(call, path, err);
}

static int unpack_entry(const struct call *call, struct tar_reader *reader, struct tar_entry *entry,
			struct error *err)
{
	if (!tar_name_tidy(entry->name))
		return error_set(err, ERR_INVALID, "the archive has a name with '..' in it");
	bool is_confined = call_number(call, FF_VERB) == FILE_UNPACK_CONFINED;
	if (is_confined && (entry->type == TAR_CHARACTER_DEVICE || entry->type == TAR_BLOCK_DEVICE))
		return 0;
	if (is_confined && entry->name[0] && confine(call, entry, err) < 0)
		return -1;
	auto_free char *path = xformat("%s/%s", call->path, entry->name);
	if (entry->type == TAR_FOLDER) {
		struct new_file wanted = new_file_of(call, entry);
		if (ensure_folder(call, path, MAKES_PARENTS, &wanted) < 0)
			return error_sys(err, "create");
		return 0;
	}
	if (!entry->name[0])
		return error_set(err, ERR_INVALID, "it is not a folder");

	scoped(place) place = PLACE_CLOSED;
	if (find_place_to_write(call, path, MAKES_PARENTS, &place) < 0)
		return error_sys(err, "enter its folder");
	tree_file_clear(&place.file);
	scoped(draft) draft = DRAFT_OF(call->tree);
	if (draft_entry(call, reader, entry, &place, &draft, err) < 0)
		return -1;
	return draft_commit(&draft, MAY_REPLACE) < 0 ? error_sys(err, "replace") : 0;
}

static int unpack(const struct call *call, const struct byte_source *archive, struct error *err)
{
	struct tar_reader reader = { *archive };
	scoped(tar_entry) entry = { 0 };
	for (;;) {
		enum tar_result found = tar_next(&reader, &entry, err);
		if (found == TAR_FAILED)
			return -1;
		/* Only the source's own end shows that nothing was cut off. */
		if (found == TAR_END)
			return flow_drain(archive, err);
		if (unpack_entry(call, &reader, &entry, err) < 0)
			return error_wrap(err, "%.300s", entry.name[0] ? entry.name : ".");
	}
}

static int check_folder(const struct call *call)
{
	const struct new_file folder = { FOLDER_MODE, call->uid, call->gid };
	if (call_number(call, FF_PARENTS))
		return ensure_folder(call, call->path, MAKES_PARENTS, &folder);
	scoped(place) place = PLACE_CLOSED;
	if (place_find(call, call->path, FOLLOWS_LAST, &place) < 0)
		return -1;
	return S_ISDIR(place.file.attributes.mode) ? 0 : fail_with(ENOTDIR);
}

int serve_unpack(const struct call *call, struct error *err)
{
	if (check_folder(call) < 0)
		return error_sys(err, "%.300s", call->path);
	if (records_send(call->records, FR_READY, bytes_of("", 0), err) < 0)
		return -1;
	struct byte_source archive = records_data_source(call->records);
	if (unpack(call, &archive, err) < 0)
		return -1;
	return syncfs(call->tree->root) < 0 ? error_sys(err, "sync") : 0;
}

#include "agent/shares/client/names.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "agent/shares/client/cache.h"
#include "agent/shares/client/contents.h"
#include "agent/shares/client/handles.h"

#define SPACE_UNIT 4096
#define SPACE_PER_FILE 512

static uint32_t opcode_of(const struct call *call)
{
	return call->request->head.opcode;
}

static void reply_with_name(struct call *call, struct node *folder, const char *name,
			    const struct reply *reply)
{
	struct fuse_entry_out entry = cache_add_name(folder, name, &reply->attributes, BY_ANYONE);
	kernel_reply(call->request, BYTES_OF(entry));
}

static int encode_look_up(struct call *call, struct buffer *fields)
{
	call->opens = call_is_retry(call);
	field_put_text(fields, SF_NAME, call_name(call, 0));
	field_put_u64(fields, SF_OPENS, call->opens);
	return 0;
}

static void finish_look_up(struct call *call, const struct reply *reply)
{
	if (reply->errnum == ENOENT) {
		struct fuse_entry_out entry =
			cache_add_absent_name(call_node(call), call_name(call, 0));
		kernel_reply(call->request, BYTES_OF(entry));
		return;
	}
	if (reply->errnum) {
		call_fail(call, reply->errnum);
		return;
	}
	reply_with_name(call, call_node(call), call_name(call, 0), reply);
	if (call->opens && S_ISREG(reply->attributes.mode))
		call_pin(call, node_find(reply->attributes.id));
}

const struct operation look_up_operation = { SHARE_LOOK_UP, encode_look_up, finish_look_up };

static void finish_with_attributes(struct call *call, const struct reply *reply)
{
	if (reply->errnum) {
		call_fail(call, reply->errnum);
		return;
	}
	enum author author = opcode_of(call) == FUSE_SETATTR ? BY_THIS_CALL : BY_ANYONE;
	cache_note_attributes(call_node(call), &reply->attributes, author);
	struct fuse_attr_out attributes = cache_attributes_for_kernel(&reply->attributes);
	kernel_reply(call->request, BYTES_OF(attributes));
}

const struct operation describe_operation = { SHARE_DESCRIBE, NULL, finish_with_attributes };

static void put_time(struct buffer *fields, enum share_field field, bool is_now, uint64_t seconds,
		     uint32_t nanoseconds)
{
	const struct timespec time = { (time_t)seconds, is_now ? UTIME_NOW : nanoseconds };
	field_put_struct(fields, field, &time);
}

static int encode_set(struct call *call, struct buffer *fields)
{
	const struct fuse_setattr_in *in = ARGUMENTS(call, fuse_setattr_in);
	if (in->valid & FATTR_FH && in->fh && handle_is_lost(call_node(call), in->fh))
		return EIO;
	if (in->valid & FATTR_MODE)
		field_put_u64(fields, SF_MODE, in->mode);
	if (in->valid & FATTR_UID)
		field_put_u64(fields, SF_UID, in->uid);
	if (in->valid & FATTR_GID)
		field_put_u64(fields, SF_GID, in->gid);
	if (in->valid & FATTR_SIZE)
		field_put_u64(fields, SF_SIZE, in->size);
	if (in->valid & FATTR_ATIME)
		put_time(fields, SF_ACCESSED, in->valid & FATTR_ATIME_NOW, in->atime,
			 in->atimensec);
	if (in->valid & FATTR_MTIME)
		put_time(fields, SF_MODIFIED, in->valid & FATTR_MTIME_NOW, in->mtime,
			 in->mtimensec);
	return 0;
}

const struct operation set_operation = { SHARE_SET, encode_set, finish_with_attributes };

static void finish_read_link(struct call *call, const struct reply *reply)
{
	const char *target = field_get_text(reply->fields, SF_TARGET);
	if (target)
		kernel_reply(call->request, bytes_of_text(target));
	else
		call_fail(call, reply->errnum ?: EIO);
}

const struct operation read_link_operation = { SHARE_READ_LINK, NULL, finish_read_link };

static size_t size_of_listed(const struct call *call, size_t name_length)
{
	bool has_attributes = opcode_of(call) == FUSE_READDIRPLUS;
	size_t head = has_attributes ? FUSE_NAME_OFFSET_DIRENTPLUS : FUSE_NAME_OFFSET;
	return FUSE_DIRENT_ALIGN(head + name_length);
}

static int encode_list(struct call *call, struct buffer *fields)
{
	const struct fuse_read_in *in = ARGUMENTS(call, fuse_read_in);
	field_put_u64(fields, SF_OFFSET, in->offset);
	field_put_u64(fields, SF_SIZE, in->size / size_of_listed(call, 1));
	return 0;
}

/* False if the listing has no room for it. */
static bool add_listed(struct call *call, struct bytes entry, struct buffer *listing)
{
	const char *name = field_get_text(entry, SF_NAME);
	struct share_attributes attributes;
	if (!name || !field_get_struct(entry, SF_ATTRIBUTES, &attributes))
		return false;
	size_t end = listing->len + size_of_listed(call, strlen(name));
	if (end > ARGUMENTS(call, fuse_read_in)->size)
		return false;
	if (opcode_of(call) == FUSE_READDIRPLUS) {
		struct fuse_entry_out found = { 0 }; /* for `.` and `..`, which have no id */
		if (attributes.id)
			found = cache_add_name(call_node(call), name, &attributes, BY_ANYONE);
		buffer_add(listing, BYTES_OF(found));
	}
	const struct fuse_dirent head = { attributes.inode, field_get_u64(entry, SF_OFFSET),
					  (uint32_t)strlen(name), IFTODT(attributes.mode) };
	buffer_add(listing, bytes_of(&head, FUSE_NAME_OFFSET));
	buffer_add_text(listing, name);
	buffer_add_uint(listing, end - listing->len, 0);
	return true;
}

static void finish_list(struct call *call, const struct reply *reply)
{
	if (reply->errnum) {
		call_fail(call, reply->errnum);
		return;
	}
	scoped(buffer) listing = { 0 };
	struct bytes rest = reply->fields;
	for (struct field field; field_next(&rest, &field);)
		if (field.number == SF_ENTRY && !add_listed(call, field.value, &listing))
			break;
	kernel_reply(call->request, buffer_bytes(&listing));
}

const struct operation list_operation = { SHARE_LIST, encode_list, finish_list };

static const char *name_to_make(const struct call *call)
{
	static const size_t argument_sizes[] = {
		[FUSE_SYMLINK] = 0,
		[FUSE_MKNOD] = sizeof(struct fuse_mknod_in),
		[FUSE_MKDIR] = sizeof(struct fuse_mkdir_in),
		[FUSE_CREATE] = sizeof(struct fuse_create_in),
	};
	return call_name(call, argument_sizes[opcode_of(call)]);
}

static int encode_make(struct call *call, struct buffer *fields)
{
	const char *name = name_to_make(call);
	field_put_text(fields, SF_NAME, name);
	field_put_u64(fields, SF_UID, call->request->head.uid);
	field_put_u64(fields, SF_GID, call->request->head.gid);
	switch (opcode_of(call)) {
	case FUSE_SYMLINK:
		field_put_u64(fields, SF_MODE, S_IFLNK | ACCESSPERMS);
		field_put_text(fields, SF_TARGET, name + strlen(name) + 1);
		break;
	case FUSE_MKNOD:
		field_put_u64(fields, SF_MODE, ARGUMENTS(call, fuse_mknod_in)->mode);
		field_put_u64(fields, SF_DEVICE, ARGUMENTS(call, fuse_mknod_in)->rdev);
		break;
	case FUSE_MKDIR:
		field_put_u64(fields, SF_MODE, S_IFDIR | ARGUMENTS(call, fuse_mkdir_in)->mode);
		break;
	default:
		field_put_u64(fields, SF_MODE, ARGUMENTS(call, fuse_create_in)->mode);
		field_put_u64(fields, SF_OPENS, true);
	}
	return 0;
}

static void finish_create(struct call *call, const struct reply *reply)
{
	uint32_t flags = ARGUMENTS(call, fuse_create_in)->flags;
	/* Another guest was first. The kernel must look the file up, to check its permissions. */
	if (reply->errnum == EEXIST && !(flags & O_EXCL)) {
		call_fail(call, ESTALE);
		return;
	}
	if (reply->errnum) {
		call_fail(call, reply->errnum);
		return;
	}
	struct {
		struct fuse_entry_out entry;
		struct fuse_open_out open;
	} created = { cache_add_name(call_node(call), name_to_make(call), &reply->attributes,
				     BY_THIS_CALL) };
	struct node *node = node_find(reply->attributes.id);
	node_add_open(node, flags_write(flags));
	created.open = open_for_kernel(node, flags);
	kernel_reply(call->request, BYTES_OF(created));
}

static void finish_make(struct call *call, const struct reply *reply)
{
	if (opcode_of(call) == FUSE_CREATE)
		finish_create(call, reply);
	else if (reply->errnum)
		call_fail(call, reply->errnum);
	else
		reply_with_name(call, call_node(call), name_to_make(call), reply);
}

const struct operation make_operation = { SHARE_MAKE, encode_make, finish_make };

static int encode_link(struct call *call, struct buffer *fields)
{
	put_node(fields, SF_OTHER_ID, SF_OTHER_PATH, ARGUMENTS(call, fuse_link_in)->oldnodeid);
	field_put_text(fields, SF_NAME, call_name(call, sizeof(struct fuse_link_in)));
	return 0;
}

static void finish_link(struct call *call, const struct reply *reply)
{
	if (reply->errnum)
		call_fail(call, reply->errnum);
	else
		reply_with_name(call, call_node(call), call_name(call, sizeof(struct fuse_link_in)),
				reply);
}

const struct operation link_operation = { SHARE_LINK, encode_link, finish_link };

static int encode_remove(struct call *call, struct buffer *fields)
{
	field_put_text(fields, SF_NAME, call_name(call, 0));
	field_put_u64(fields, SF_MODE, opcode_of(call) == FUSE_RMDIR ? S_IFDIR : S_IFREG);
	return 0;
}

static void finish_remove(struct call *call, const struct reply *reply)
{
	if (!reply->errnum) {
		entry_remove(entry_find(call_node(call), call_name(call, 0)));
		calls_note_rename(); /* a file with other names is now known by one of those */
	}
	call_fail(call, reply->errnum);
}

const struct operation remove_operation = { SHARE_REMOVE, encode_remove, finish_remove };

struct renaming {
	uint64_t new_folder_id;
	uint32_t flags;
	const char *name, *new_name;
};

static struct renaming renaming_of(const struct call *call)
{
	bool has_flags = opcode_of(call) == FUSE_RENAME2;
	size_t size = has_flags ? sizeof(struct fuse_rename2_in) : sizeof(struct fuse_rename_in);
	const char *name = call_name(call, size);
	return (struct renaming){
		.new_folder_id = ARGUMENTS(call, fuse_rename_in)->newdir,
		.flags = has_flags ? ARGUMENTS(call, fuse_rename2_in)->flags : 0,
		.name = name,
		.new_name = name + strlen(name) + 1,
	};
}

static int encode_rename(struct call *call, struct buffer *fields)
{
	struct renaming renaming = renaming_of(call);
	field_put_text(fields, SF_NAME, renaming.name);
	put_node(fields, SF_OTHER_ID, SF_OTHER_PATH, renaming.new_folder_id);
	field_put_text(fields, SF_OTHER_NAME, renaming.new_name);
	field_put_u64(fields, SF_FLAGS, renaming.flags);
	return 0;
}

static struct node *take_entry(struct node *folder, const char *name)
{
	struct entry *entry = entry_find(folder, name);
	struct node *node = entry ? entry->node : NULL;
	entry_remove(entry);
	return node;
}

static void finish_rename(struct call *call, const struct reply *reply)
{
	call_fail(call, reply->errnum);
	if (reply->errnum)
		return;
	struct renaming renaming = renaming_of(call);
	struct node *folder = call_node(call), *new_folder = node_find(renaming.new_folder_id);
	struct node *moved = take_entry(folder, renaming.name);
	struct node *other = take_entry(new_folder, renaming.new_name);
	calls_note_rename();
	/* The kernel moves what it has cached, which another guest may have just replaced. */
	if (moved && moved->id == reply->attributes.id)
		entry_set(new_folder, renaming.new_name, moved);
	else
		cache_suspect_name(new_folder, renaming.new_name);
	if (!(renaming.flags & RENAME_EXCHANGE))
		return;
	if (other)
		entry_set(folder, renaming.name, other);
	cache_suspect_name(folder, renaming.name);
}

const struct operation rename_operation = { SHARE_RENAME, encode_rename, finish_rename };

static void finish_space(struct call *call, const struct reply *reply)
{
	if (reply->errnum) {
		call_fail(call, reply->errnum);
		return;
	}
	uint64_t size = field_get_u64(reply->fields, SF_SIZE);
	uint64_t available = field_get_u64(reply->fields, SF_FREE);
	const struct fuse_statfs_out space = { {
		.blocks = size / SPACE_UNIT,
		.bfree = available / SPACE_UNIT,
		.bavail = available / SPACE_UNIT,
		.files = size / SPACE_PER_FILE,
		.ffree = available / SPACE_PER_FILE,
		.bsize = SPACE_UNIT,
		.frsize = SPACE_UNIT,
		.namelen = NAME_MAX,
	} };
	kernel_reply(call->request, BYTES_OF(space));
}

const struct operation space_operation = { SHARE_SPACE, NULL, finish_space };

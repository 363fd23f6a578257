#include "control/sessions/guest_files.h"

#include <sys/stat.h>

#include <limits.h>

#include "control/common/limits.h"

#define LISTED_BYTES_MAX MIB(16)

static void put_options(struct buffer *fields, unsigned options)
{
	static const struct {
		enum file_option option;
		enum file_field field;
	} switches[] = {
		{ FOLLOW_LINK, FF_FOLLOW },      { APPEND, FF_APPEND },
		{ MAKE_PARENTS, FF_PARENTS },    { RECURSIVE, FF_RECURSIVE },
		{ KEEP_OWNERS, FF_KEEP_OWNERS }, { EXCLUSIVE, FF_EXCLUSIVE },
	};
	FOREACH(each, switches)
		if (options & each->option)
			field_put_u64(fields, each->field, true);
}

static void ask(struct file_link *link, enum file_verb verb, const char *path, unsigned options)
{
	scoped(buffer) fields = { 0 };
	put_options(&fields, options);
	file_link_ask(link, verb, path, &fields);
}

static void read_details(struct bytes fields, struct file_info *info)
{
	const char *owner = field_get_text(fields, FF_OWNER),
		   *group = field_get_text(fields, FF_GROUP);
	scoped(strings) attributes = { 0 };
	text_copy(info->owner, owner ? owner : "");
	text_copy(info->group, group ? group : "");
	info->target_mode = (uint32_t)field_get_u64(fields, FF_TARGET_MODE);
	field_get_texts(fields, FF_ATTRIBUTE, &attributes);
	size_t used = 0;
	for (size_t i = 0; i < attributes.count; i++)
		if (text_format(info->attributes + used, sizeof(info->attributes) - used, "%s",
				attributes.items[i]) &&
		    used + strlen(attributes.items[i]) + 1 < sizeof(info->attributes))
			used += strlen(attributes.items[i]) + 1;
	info->attributes[used] = 0;
}

int file_info_read(struct bytes fields, struct file_info *info, struct error *err)
{
	read_details(fields, info);
	const char *path = field_get_text(fields, FF_PATH),
		   *target = field_get_text(fields, FF_TARGET);
	info->mode = (uint32_t)field_get_u64(fields, FF_MODE);
	info->uid = (uint32_t)field_get_u64(fields, FF_UID);
	info->gid = (uint32_t)field_get_u64(fields, FF_GID);
	info->links = (uint32_t)field_get_u64(fields, FF_LINKS);
	info->size = (int64_t)(field_get_u64(fields, FF_SIZE) & INT64_MAX);
	info->modified_ns = field_get_u64(fields, FF_TIME_NS);
	info->accessed_ns = field_get_u64(fields, FF_ACCESSED_NS);
	info->changed_ns = field_get_u64(fields, FF_CHANGED_NS);
	info->inode = field_get_u64(fields, FF_INODE);
	info->size_unknown = field_get_u64(fields, FF_SIZE_UNKNOWN);
	if (!text_after(path, "/") || !text_copy(info->path.text, path) ||
	    !text_copy(info->target.text, target ? target : ""))
		return file_link_garbled(err);
	return 0;
}

static int expect_info(struct file_link *link, struct file_info *info, struct error *err)
{
	struct bytes fields;
	if (file_link_expect(link, FR_ENTRY, &fields, err) < 0)
		return -1;
	return file_info_read(fields, info, err);
}

static int expect_end(struct file_link *link, struct error *err)
{
	return file_link_expect(link, FR_END, NULL, err);
}

int guest_stat(struct file_link *link, const char *path, unsigned options, struct file_info *info,
	       struct error *err)
{
	ask(link, FILE_STAT, path, options);
	if (expect_info(link, info, err) < 0)
		return -1;
	return expect_end(link, err);
}

int guest_stat_folder(struct file_link *link, const char *path, struct file_info *info,
		      struct error *err)
{
	if (guest_stat(link, path, FOLLOW_LINK, info, err) < 0)
		return -1;
	if (!S_ISDIR(info->mode))
		return error_set(err, ERR_INVALID, "path is not a directory: %.300s", path);
	return 0;
}

int guest_list(struct file_link *link, const char *path, int64_t depth,
	       void (*visit)(void *context, const struct file_info *), void *context,
	       struct error *err)
{
	scoped(buffer) fields = { 0 };
	if (schema_check_integer(&list_depth_schema, "depth", depth, err) < 0)
		return -1;
	field_put_u64(&fields, FF_DEPTH, (uint64_t)depth);
	file_link_ask(link, FILE_LIST, path, &fields);
	struct bytes entry;
	struct file_info info;
	int found;
	for (size_t count = 0, bytes = 0;
	     (found = file_link_more(link, FR_ENTRY, &entry, err)) > 0;) {
		bytes += entry.len;
		if (++count > FILE_LIST_MAX || bytes > LISTED_BYTES_MAX)
			return error_field(
				err, "depth",
				"that is more than %d entries; list a page at a time, with limit",
				FILE_LIST_MAX);
		if (file_info_read(entry, &info, err) < 0)
			return -1;
		visit(context, &info);
	}
	return found;
}

static void ask_for_page(struct file_link *link, const char *path, const struct folder_page *page)
{
	scoped(buffer) fields = { 0 };
	field_put_u64(&fields, FF_DEPTH, 1);
	field_put_u64(&fields, FF_LIMIT, (uint64_t)page->limit);
	field_put_text(&fields, FF_AFTER, page->after.text);
	field_put_text(&fields, FF_CONTAINS, page->contains);
	file_link_ask(link, FILE_LIST, path, &fields);
}

/* Names are chosen here too, because an agent of 0.1.0 sends a folder's start regardless. */
int guest_list_page(struct file_link *link, const char *path, struct folder_page *page,
		    void (*visit)(void *context, const struct file_info *), void *context,
		    struct error *err)
{
	if (schema_check_integer(&list_limit_schema, "limit", page->limit, err) < 0)
		return -1;
	if (schema_check_text(&name_part_schema, "contains", page->contains, err) < 0)
		return -1;
	ask_for_page(link, path, page);
	int64_t listed = 0;
	size_t bytes = 0;
	for (size_t received = 0; received <= FILE_LIST_MAX; received++) {
		struct bytes entry;
		struct file_info info;
		int found = file_link_more(link, FR_ENTRY, &entry, err);
		if (found <= 0)
			return found;
		if (file_info_read(entry, &info, err) < 0)
			return -1;
		const char *name = strrchr(info.path.text, '/') + 1;
		if (!file_name_is_listed(name, page->after.text, page->contains))
			continue;
		bytes += entry.len;
		page->has_more = listed == page->limit || bytes > LISTED_BYTES_MAX;
		if (page->has_more)
			return 0;
		visit(context, &info);
		text_copy(page->after.text, name);
		listed++;
	}
	return error_set(
		err, ERR_PRECONDITION,
		"this sandbox's agent is too old to list past %d entries; fetch an archive",
		FILE_LIST_MAX);
}

int guest_mkdir(struct file_link *link, const char *path, unsigned options, struct error *err)
{
	ask(link, FILE_MKDIR, path, options);
	return expect_end(link, err);
}

int guest_remove(struct file_link *link, const char *path, unsigned options, struct error *err)
{
	ask(link, FILE_REMOVE, path, options);
	return expect_end(link, err);
}

int guest_rename(struct file_link *link, const char *path, const char *new_path, struct error *err)
{
	scoped(buffer) fields = { 0 };
	field_put_text(&fields, FF_TARGET, new_path);
	file_link_ask(link, FILE_RENAME, path, &fields);
	link->subject = path_of("rename %.200s to %.200s", path, new_path);
	return expect_end(link, err);
}

int guest_open(struct file_link *link, const char *path, struct file_info *info, struct error *err)
{
	ask(link, FILE_READ, path, 0);
	return expect_info(link, info, err);
}

struct bounded_sink {
	const struct byte_sink *inner;
	uint64_t room;
};

static int put_bounded(void *context, struct bytes piece, struct error *err)
{
	struct bounded_sink *sink = context;
	if (piece.len > sink->room)
		return file_link_garbled(err);
	sink->room -= piece.len;
	return sink->inner->put(sink->inner->context, piece, err);
}

int guest_read(struct file_link *link, uint64_t offset, uint64_t most, const struct byte_sink *sink,
	       struct error *err)
{
	scoped(buffer) fields = { 0 };
	field_put_u64(&fields, FF_OFFSET, offset);
	field_put_u64(&fields, FF_SIZE, most);
	field_put(&link->out, FR_RANGE, buffer_bytes(&fields));
	return file_link_receive_data(
		link, &(struct byte_sink){ put_bounded, &(struct bounded_sink){ sink, most } },
		err);
}

static int write_with(struct file_link *link, const char *path, const struct buffer *fields,
		      const struct byte_source *data, struct file_info *info, struct error *err)
{
	file_link_ask(link, FILE_WRITE, path, fields);
	if (file_link_expect(link, FR_READY, NULL, err) < 0 ||
	    file_link_send_data(link, data, err) < 0 || expect_info(link, info, err) < 0)
		return -1;
	return expect_end(link, err);
}

int guest_write(struct file_link *link, const char *path, unsigned options, int mode,
		const struct byte_source *data, struct file_info *info, struct error *err)
{
	scoped(buffer) fields = { 0 };
	put_options(&fields, options);
	if (mode != KEEP_MODE)
		field_put_u64(&fields, FF_MODE, (uint64_t)mode);
	return write_with(link, path, &fields, data, info, err);
}

int guest_write_marked(struct file_link *link, const char *path, const struct strings *attributes,
		       const struct byte_source *data, struct file_info *info, struct error *err)
{
	scoped(buffer) fields = { 0 };
	put_options(&fields, MAKE_PARENTS);
	field_put_texts(&fields, FF_ATTRIBUTE, attributes);
	return write_with(link, path, &fields, data, info, err);
}

int guest_pack(struct file_link *link, const char *path, unsigned options, struct error *err)
{
	ask(link, FILE_PACK, path, options);
	return file_link_expect(link, FR_READY, NULL, err);
}

int guest_pack_upper(struct file_link *link, struct error *err)
{
	ask(link, FILE_PACK_UPPER, "/", 0);
	return file_link_expect(link, FR_READY, NULL, err);
}

int guest_begin_unpack(struct file_link *link, const char *folder, unsigned options,
		       struct error *err)
{
	ask(link, options & CONFINED ? FILE_UNPACK_CONFINED : FILE_UNPACK, folder, options);
	return file_link_expect(link, FR_READY, NULL, err);
}

int guest_end_unpack(struct file_link *link, struct error *err)
{
	file_link_end_data(link);
	return expect_end(link, err);
}

int guest_unpack(struct file_link *link, const char *folder, unsigned options,
		 const struct byte_source *archive, struct error *err)
{
	if (guest_begin_unpack(link, folder, options, err) < 0 ||
	    file_link_send_data(link, archive, err) < 0)
		return -1;
	return expect_end(link, err);
}

int guest_mkdir_with_mode(struct file_link *link, const char *path, unsigned options, int mode,
			  struct error *err)
{
	scoped(buffer) fields = { 0 };
	put_options(&fields, options);
	field_put_u64(&fields, FF_MODE, (uint64_t)mode);
	file_link_ask(link, FILE_MKDIR, path, &fields);
	return expect_end(link, err);
}

int guest_set_access(struct file_link *link, const char *path, const struct file_access *access,
		     struct file_info *info, struct error *err)
{
	scoped(buffer) fields = { 0 };
	if (access->mode != KEEP_MODE)
		field_put_u64(&fields, FF_MODE, (uint64_t)access->mode);
	if (access->uid != KEEP_OWNER)
		field_put_u64(&fields, FF_UID, (uint64_t)access->uid);
	if (access->gid != KEEP_OWNER)
		field_put_u64(&fields, FF_GID, (uint64_t)access->gid);
	file_link_ask(link, FILE_SET_ACCESS, path, &fields);
	if (expect_info(link, info, err) < 0)
		return -1;
	return expect_end(link, err);
}

int guest_mount(struct file_link *link, const char *path, const struct guest_mount *mount,
		size_t *existing_length, struct error *err)
{
	scoped(buffer) fields = { 0 };
	field_put_u64(&fields, FF_MOUNT_KIND, mount->kind);
	field_put_text(&fields, FF_SOURCE, mount->source);
	field_put_u64(&fields, FF_SIZE, mount->size);
	field_put_u64(&fields, FF_READ_ONLY, mount->is_read_only);
	file_link_ask(link, FILE_MOUNT, path, &fields);
	struct file_info existing;
	if (expect_info(link, &existing, err) < 0)
		return -1;
	*existing_length = strlen(existing.path.text);
	return expect_end(link, err);
}

int guest_unmount(struct file_link *link, const char *path, size_t existing_length,
		  struct error *err)
{
	scoped(buffer) fields = { 0 };
	field_put_u64(&fields, FF_SIZE, existing_length);
	file_link_ask(link, FILE_UNMOUNT, path, &fields);
	return expect_end(link, err);
}

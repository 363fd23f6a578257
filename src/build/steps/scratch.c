#include "build/steps/scratch.h"

#include "base/alloc.h"
#include "build/steps/copy_archive.h"

static int open_files(const struct scratch *scratch, struct file_link *link, struct error *err)
{
	return job_open_files(scratch->job, scratch->sandbox, NULL, link, err);
}

int scratch_attach(const struct scratch *scratch, struct error *err)
{
	scoped(file_link) link = { 0 };
	if (open_files(scratch, &link, err) < 0)
		return -1;
	const struct guest_mount mount = { MOUNT_OF_SCRATCH };
	return guest_mount(&link, SCRATCH, &mount, &(size_t){ 0 }, err);
}

int scratch_detach(const struct scratch *scratch, struct error *err)
{
	scoped(file_link) link = { 0 };
	if (open_files(scratch, &link, err) < 0)
		return -1;
	return guest_unmount(&link, SCRATCH, strlen(GUEST_MEMORY_FOLDER), err);
}

static int begin_unpack(const struct scratch *scratch, struct file_link *link, struct error *err)
{
	if (open_files(scratch, link, err) < 0)
		return -1;
	return guest_begin_unpack(link, SCRATCH, KEEP_OWNERS, err);
}

int scratch_create(const struct scratch *scratch, const struct tar_entry *entry, const char *text,
		   struct error *err)
{
	scoped(file_link) link = { 0 };
	struct byte_sink archive = file_link_data_sink(&link);
	struct bytes rest = bytes_of_text(text);
	struct byte_source contents = source_of_bytes(&rest);
	struct tar_entry whole = *entry;
	whole.size = rest.len;
	whole.modified.tv_sec = wall_ms() / 1000;
	if (begin_unpack(scratch, &link, err) < 0 || tar_put(&archive, &whole, &contents, err) < 0)
		return -1;
	return guest_end_unpack(&link, err);
}

static int put_top_folder(const struct byte_sink *archive, const char *name,
			  const struct copy_source *source, struct error *err)
{
	const struct bundle_item *item = bundle_find(source->bundle, source->folder);
	struct tar_entry entry = { TAR_FOLDER, .mode = 0755, .modified = { wall_ms() / 1000 } };
	if (item && *source->folder)
		entry.mode = item->mode;
	if (item && source->keeps_owners) {
		entry.uid = item->uid;
		entry.gid = item->gid;
	}
	text_copy(entry.name, name);
	return tar_put(archive, &entry, NULL, err);
}

int scratch_put_selection(const struct scratch *scratch, const char *name,
			  const struct selection *selection, struct error *err)
{
	const struct copy_layout layout = { name, .is_into_folder = !selection->sources[0].file };
	scoped(file_link) link = { 0 };
	struct byte_sink archive = file_link_data_sink(&link);
	if (begin_unpack(scratch, &link, err) < 0)
		return -1;
	if (layout.is_into_folder && put_top_folder(&archive, name, selection->sources, err) < 0)
		return -1;
	if (copy_archive_put(selection, &layout, &archive, err) < 0)
		return -1;
	return guest_end_unpack(&link, err);
}

struct metered_sink {
	struct byte_sink inner;
	uint64_t room;
};

static int put_metered(void *context, struct bytes piece, struct error *err)
{
	struct metered_sink *sink = context;
	if (piece.len > sink->room)
		return error_set(err, ERR_TOO_LARGE, "it is too large for the build's disk");
	sink->room -= piece.len;
	return sink->inner.put(sink->inner.context, piece, err);
}

int scratch_fetch(const struct scratch *scratch, const struct scratch *from, const char *name,
		  uint64_t *room, struct error *err)
{
	scoped(file_link) source = { 0 }, link = { 0 };
	struct metered_sink meter = { file_link_data_sink(&link), *room };
	if (open_files(from, &source, err) < 0 ||
	    guest_pack(&source, path_of(SCRATCH "/%s", name).text, 0, err) < 0 ||
	    begin_unpack(scratch, &link, err) < 0 ||
	    file_link_receive_data(&source, &(struct byte_sink){ put_metered, &meter }, err) < 0)
		return -1;
	*room = meter.room;
	return guest_end_unpack(&link, err);
}

int scratch_put_from_stage(const struct scratch *scratch, const char *name, struct stage *stage,
			   const char *path, struct error *err)
{
	scoped(selection) selection = { 0 };
	if (selection_add_of_stage(&selection, scratch->job, stage, path, err) < 0)
		return -1;
	return scratch_put_selection(scratch, name, &selection, err);
}

int scratch_remove(const struct scratch *scratch, const char *name, struct error *err)
{
	scoped(file_link) link = { 0 };
	if (open_files(scratch, &link, err) < 0)
		return -1;
	return guest_remove(&link, path_of(SCRATCH "/%s", name).text, RECURSIVE, err);
}

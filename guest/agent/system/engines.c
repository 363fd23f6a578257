#include "agent/system/engines.h"

#include <errno.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "archive/pack.h"
#include "archive/unpack.h"
#include "base/alloc.h"
#include "base/file.h"
#include "wire/agent_protocol.h"

/* A layer needs each file's size before its contents, so the archive is cut into parts that fit in
 * memory. They are the files 0, 1, 2 and so on in this folder. */
#define ARCHIVE "." GUEST_OWN_FOLDER "/engines"
#define PART_SIZE MIB(4)

static const char *const engines[] = { "containerd", "containers", "docker" }; /* in /var/lib */

static bool has_entries(int dir, const char *path)
{
	scoped(strings) names = { 0 };
	struct error ignored;
	folder_list(dir, path, &names, &ignored);
	return names.count > 0;
}

struct part_reader {
	int image;
	unsigned number;
	struct fd_source part; /* its descriptor is -1 between two parts */
};

static int read_parts(void *context, struct bytes *piece, struct error *err)
{
	struct part_reader *reader = context;
	struct byte_source part = source_of_fd(&reader->part);
	*piece = bytes_of("", 0);
	while (!piece->len) {
		if (reader->part.fd < 0) {
			struct path path = path_of(ARCHIVE "/%u", reader->number++);
			reader->part.fd = openat(reader->image, path.text, O_RDONLY | O_CLOEXEC);
		}
		if (reader->part.fd < 0)
			return errno == ENOENT ? 0 : error_sys(err, "open the archive");
		if (part.next(part.context, piece, err) < 0)
			return -1;
		if (!piece->len)
			fd_close(&reader->part.fd);
	}
	return 0;
}

int engines_restore(int image, int disk, struct error *err)
{
	if (!has_entries(image, ARCHIVE))
		return 0;
	auto_free struct part_reader *reader = xzalloc(sizeof(*reader));
	reader->image = image;
	reader->part.fd = -1;
	const struct byte_source archive = { read_parts, reader };
	const struct unpack_options options = { .keep_owners = true };
	int result = unpack_archive(&archive, disk, &options, err);
	fd_close(&reader->part.fd);
	if (result < 0)
		return error_wrap(err, "copy the template's container images to the disk");
	if (syncfs(disk) < 0)
		return error_sys(err, "copy the template's container images to the disk");
	return 0;
}

/* A folder in which the image has brought files stays as it is. */
void engines_mount(const char *disk, const char *root)
{
	mkdir(path_of("%s/var", root).text, 0755);
	mkdir(path_of("%s/var/lib", root).text, 0755);
	FOREACH(engine, engines) {
		struct path source = path_of("%s/%s", disk, *engine);
		struct path target = path_of("%s/var/lib/%s", root, *engine);
		mkdir(source.text, 0711);
		mkdir(target.text, 0711);
		if (!has_entries(AT_FDCWD, target.text))
			mount(source.text, target.text, NULL, MS_BIND, NULL);
	}
}

struct part_writer {
	const struct byte_sink *layer;
	unsigned number;
	struct buffer part;
};

static void part_writer_clear(struct part_writer *writer)
{
	buffer_clear(&writer->part);
}

static int end_part(struct part_writer *writer, struct error *err)
{
	struct bytes rest = buffer_bytes(&writer->part);
	const struct byte_source contents = source_of_bytes(&rest);
	struct tar_entry entry = { TAR_FILE, .mode = 0600, .size = rest.len };
	text_print(entry.name, ARCHIVE "/%u", writer->number++);
	if (tar_put(writer->layer, &entry, &contents, err) < 0)
		return -1;
	buffer_drop(&writer->part, SIZE_MAX);
	return 0;
}

static int write_parts(void *context, struct bytes piece, struct error *err)
{
	struct part_writer *writer = context;
	buffer_add(&writer->part, piece);
	if (writer->part.len < PART_SIZE)
		return 0;
	return end_part(writer, err);
}

/* The folder is opaque, so that no part of an earlier archive remains. */
static int begin_archive(const struct byte_sink *layer, struct error *err)
{
	scoped(tar_entry) folder = { TAR_FOLDER, ARCHIVE, .mode = 0700 };
	tar_add_attribute(&folder, bytes_of_text(OVERLAY_OPAQUE), bytes_of_text("y"));
	return tar_put(layer, &folder, NULL, err);
}

static bool has_data(int disk)
{
	FOREACH(engine, engines)
		if (has_entries(disk, *engine))
			return true;
	return false;
}

int engines_pack(int disk, const struct byte_sink *layer, struct error *err)
{
	if (!has_data(disk) && !has_entries(AT_FDCWD, "/" ARCHIVE))
		return 0;
	if (begin_archive(layer, err) < 0)
		return -1;
	scoped(part_writer) writer = { layer };
	scoped(packer) packer = { { write_parts, &writer }, .holds_overlays = true };
	FOREACH(engine, engines)
		if (pack_tree(&packer, disk, *engine, *engine, err) < 0)
			return -1;
	if (tar_put_end(&packer.sink, err) < 0)
		return -1;
	return end_part(&writer, err);
}

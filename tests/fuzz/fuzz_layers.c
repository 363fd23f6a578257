/* Archives, one to a part: laid over one another in an image, or unpacked as `airlock cp` does. */
#include <sys/stat.h>

#include "archive/decompress.h"
#include "archive/tar_header.h"
#include "archive/unpack.h"
#include "base/file.h"
#include "fuzz.h"
#include "image/changes.h"
#include "image/layers.h"
#include "image/names.h"

/* An imager makes one image and exits, so starting over takes a reach into its state. */
#include "image/ext4.c" // NOLINT(bugprone-suspicious-include)

#define UNPACKED_MAX KIB(256)

static enum layer_kind kind;

/* A mutation would hardly ever hit on a header's checksum. */
static void mend_checksums(struct buffer *archive)
{
	for (size_t at = 0; at + TAR_BLOCK <= archive->len; at += TAR_BLOCK) {
		uint8_t *block = archive->at + at;
		char *field = ((struct tar_header *)block)->checksum;
		if (*field != '0')
			continue;
		unsigned sum = 0;
		memset(field, ' ', 8);
		for (size_t i = 0; i < TAR_BLOCK; i++)
			sum += block[i];
		text_format(field, 7, "%06o", sum);
	}
}

static int prepare(struct bytes packed, struct buffer *archive, struct error *err)
{
	owned(decompressor) decompressor = decompressor_new(source_of_bytes(&packed));
	struct byte_source source = decompressor_source(decompressor);
	for (struct bytes piece = bytes_of("", 1); piece.len && archive->len < UNPACKED_MAX;
	     buffer_add(archive, piece))
		if (source.next(source.context, &piece, err) < 0)
			return -1;
	mend_checksums(archive);
	return 0;
}

/* To a layer of changes, the folders so far are its base's. */
static void count_as_base(struct name *folder)
{
	for (struct name *name = folder->children; name; name = name->hh.next) {
		name->is_from_base = S_ISDIR(name->type);
		count_as_base(name);
	}
}

static int add_layer(struct bytes archive, struct error *err)
{
	count_as_base(names_root());
	struct byte_source source = source_of_bytes(&archive);
	return layers_add(kind, &source, err);
}

static int unpack(struct bytes archive, struct error *err)
{
	struct byte_source source = source_of_bytes(&archive);
	auto_fd int target = open("far/around/target", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return unpack_archive(&source, target, &(struct unpack_options){ .confined = true }, err);
}

static int take_each(struct bytes input, int (*use)(struct bytes, struct error *),
		     struct error *err)
{
	while (input.len) {
		scoped(buffer) archive = { 0 };
		if (prepare(next_part(&input), &archive, err) < 0 ||
		    use(buffer_bytes(&archive), err) < 0)
			return -1;
	}
	return 0;
}

// NOLINTBEGIN(clang-analyzer-unix.Malloc): it cannot follow uthash's lists
static void forget_children(struct name *folder)
{
	for (struct name *name; (name = folder->children); free(name)) {
		name_detach(name);
		forget_children(name);
		free(name->text);
	}
}
// NOLINTEND(clang-analyzer-unix.Malloc)

static void make_image(struct bytes input)
{
	struct error err;
	write_scratch_file("image", bytes_of("", 0));
	ENSURE(truncate("image", (off_t)IMAGE_BYTES_MAX) == 0 && ext4_create("image", &err) == 0);
	ENSURE(names_begin(false, &err) == 0);
	if (take_each(input, add_layer, &err) == 0)
		ENSURE(names_finish(&err) == 0);
	changes_end(&err);
	forget_children(names_root());
	ext2fs_free(take(fs));
}

static size_t count_names(const char *folder)
{
	scoped(strings) names = { 0 };
	ENSURE(folder_list(AT_FDCWD, folder, &names, &(struct error){ 0 }) == 0);
	return names.count;
}

/* Seeds lead an absolute link to the scratch folder through /proc, so that an escape shows. */
static void copy_out(struct bytes input)
{
	struct error err;
	ENSURE(mkdir("far", 0700) == 0 && mkdir("far/around", 0700) == 0 &&
	       mkdir("far/around/target", 0700) == 0);
	size_t in_scratch = count_names(".");
	take_each(input, unpack, &err);
	ENSURE(count_names(".") == in_scratch && count_names("far") == 1 &&
	       count_names("far/around") == 1);
	ENSURE(tree_remove(AT_FDCWD, "far", &err) == 0);
}

void fuzz(struct bytes input)
{
	unsigned choice = next_byte(&input);
	kind = choice / 2 % LAYER_KINDS;
	if (choice % 2)
		copy_out(input);
	else
		make_image(input);
}

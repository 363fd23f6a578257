#include "fileserver/api/drafts.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/temp_file.h"
#include "fileserver/volume/metadata.h"
#include "share/contents.h"

static struct tree_name choose_name(struct draft *draft, const struct place *place)
{
	text_print(draft->name, TEMP_FILE_NEW "%" PRIx64, metadata_new_id());
	return (struct tree_name){ &place->folder, draft->name };
}

static struct tree_name temporary_name(const struct draft *draft)
{
	return (struct tree_name){ &draft->place->folder, draft->name };
}

int draft_make(struct draft *draft, const struct place *place, const struct new_file *wanted)
{
	WRITE_TO_TREE(draft->tree);
	if (tree_make(draft->tree, choose_name(draft, place), wanted, &draft->file) < 0)
		return -1;
	draft->place = place;
	return 0;
}

int draft_link(struct draft *draft, const struct place *place, struct tree_file *existing)
{
	WRITE_TO_TREE(draft->tree);
	if (tree_link(draft->tree, existing, choose_name(draft, place)) < 0)
		return -1;
	draft->place = place;
	return 0;
}

static int write_piece(struct draft *draft, struct bytes piece)
{
	WRITE_TO_TREE(draft->tree);
	return tree_write(draft->tree, &draft->file, &(uint64_t){ 0 }, true, piece);
}

static int put_piece(void *draft, struct bytes piece, struct error *err)
{
	return write_piece(draft, piece) < 0 ? error_sys(err, "write") : 0;
}

int draft_fill(struct draft *draft, const struct byte_source *contents, struct error *err)
{
	return flow_copy(contents, &(struct byte_sink){ put_piece, draft }, err);
}

int draft_set_time(struct draft *draft, struct timespec modified)
{
	WRITE_TO_TREE(draft->tree);
	return tree_set_times(draft->tree, &draft->file, (struct timespec[]){ modified, modified });
}

static int rename_into_place(struct draft *draft)
{
	scoped(tree_file) moved = TREE_FILE_CLOSED;
	return tree_rename(draft->tree, temporary_name(draft), place_name(draft->place), 0, &moved);
}

static int look_at_place(const struct draft *draft, struct tree_file *file)
{
	struct tree_name name = place_name(draft->place);
	return tree_look_up(draft->tree, name.folder, name.name, file);
}

int draft_commit(struct draft *draft, enum replacing replacing)
{
	WRITE_TO_TREE(draft->tree);
	scoped(tree_file) existing = TREE_FILE_CLOSED;
	if (replacing == MUST_BE_NEW && look_at_place(draft, &existing) == 0)
		return fail_with(EEXIST);
	return rename_into_place(draft);
}

static int copy_to_end(struct draft *draft, struct tree_file *target)
{
	auto_free uint8_t *block = xrealloc(NULL, SHARE_DATA_MAX);
	for (off_t offset = 0;;) {
		ssize_t length = pread(draft->file.fd, block, SHARE_DATA_MAX, offset);
		if (length <= 0)
			return length < 0 ? -1 : fsync(target->fd);
		struct bytes piece = bytes_of(block, (size_t)length);
		if (tree_write(draft->tree, target, &(uint64_t){ 0 }, true, piece) < 0)
			return -1;
		offset += length;
	}
}

int draft_append(struct draft *draft)
{
	struct tree *tree = draft->tree;
	WRITE_TO_TREE(tree);
	scoped(tree_file) found = TREE_FILE_CLOSED;
	if (look_at_place(draft, &found) < 0)
		return errno == ENOENT ? rename_into_place(draft) : -1;
	if (!S_ISREG(found.attributes.mode))
		return fail_with(ENXIO);
	found.path = draft->place->path.text;
	scoped(tree_file) target = found;
	target.fd = tree->ops->reopen(tree, &found, O_RDWR);
	if (target.fd < 0)
		return -1;
	if (copy_to_end(draft, &target) == 0)
		return 0;
	int errnum = errno;
	tree_truncate(tree, &target, found.attributes.size);
	return fail_with(errnum);
}

static int remove_temporary(struct draft *draft)
{
	WRITE_TO_TREE(draft->tree);
	return tree_remove_name(draft->tree, temporary_name(draft), false);
}

/* This removes the name even after a commit, because renaming a hard link over another to the same
 * file leaves both. */
void draft_clear(struct draft *draft)
{
	int saved = errno;
	tree_file_clear(&draft->file);
	if (draft->place)
		remove_temporary(draft);
	errno = saved;
}

#include <stdlib.h>

#include "archive/tar_header.h"
#include "archive/tar_pax.h"
#include "base/text.h"

#define EXTENSIONS_MAX MIB(1) /* ahead of one entry */

/* The piece is empty at the end of the source. */
static int take_some(struct tar_reader *reader, uint64_t most, struct bytes *piece,
		     struct error *err)
{
	if (!reader->pending.len &&
	    reader->source.next(reader->source.context, &reader->pending, err) < 0)
		return -1;
	bytes_split(&reader->pending, lesser(most, reader->pending.len), piece);
	return 0;
}

static int next_piece(void *context, struct bytes *piece, struct error *err)
{
	struct tar_reader *reader = context;
	*piece = bytes_of("", 0);
	if (!reader->left)
		return 0;
	if (take_some(reader, reader->left, piece, err) < 0)
		return -1;
	if (!piece->len)
		return malformed(err, "it ends inside a file");
	reader->left -= piece->len;
	return 0;
}

struct byte_source tar_contents(struct tar_reader *reader)
{
	return (struct byte_source){ next_piece, reader };
}

/* Some writers end with the last byte of the last file, without padding or a block of zeros. */
static enum tar_result read_header(struct tar_reader *reader, struct tar_header *header,
				   struct error *err)
{
	struct bytes piece;
	while (reader->left)
		if (next_piece(reader, &piece, err) < 0)
			return TAR_FAILED;
	for (; reader->padding; reader->padding -= piece.len) {
		if (take_some(reader, reader->padding, &piece, err) < 0)
			return TAR_FAILED;
		if (!piece.len)
			return TAR_END;
	}
	for (size_t have = 0; have < TAR_BLOCK; have += piece.len) {
		if (take_some(reader, TAR_BLOCK - have, &piece, err) < 0)
			return TAR_FAILED;
		if (!piece.len && !have)
			return TAR_END;
		if (!piece.len)
			return malformed(err, "it is not tar, or ends inside a header");
		memcpy((char *)header + have, piece.at, piece.len);
	}
	if (memcmp(header, &(struct tar_header){ 0 }, TAR_BLOCK) == 0)
		return TAR_END;
	return TAR_ENTRY;
}

/* Octal, or GNU's base 256, in which what is negative counts as 0. */
static bool read_number(const char *field, size_t size, uint64_t *number)
{
	*number = 0;
	if (field[0] & 0x80) {
		for (size_t i = 1; i < size && !(field[0] & 0x40); i++) {
			if (*number >> 55)
				return false;
			*number = *number << 8 | (uint8_t)field[i];
		}
		return true;
	}
	size_t i = 0;
	while (i < size && field[i] == ' ')
		i++;
	for (; i < size && field[i] >= '0' && field[i] <= '7'; i++)
		*number = *number * 8 + (uint64_t)(field[i] - '0');
	return i == size || !field[i] || field[i] == ' ';
}
#define NUMBER(field, out) read_number(field, sizeof(field), out)

/* The contents of the special entries that come before an ordinary one, and describe it. */
struct extensions {
	struct buffer pax, name, link, global;
	uint64_t size;
};

static void extensions_clear(struct extensions *extensions)
{
	buffer_clear(&extensions->pax);
	buffer_clear(&extensions->name);
	buffer_clear(&extensions->link);
	buffer_clear(&extensions->global);
}

/* NULL for the type of an ordinary entry. */
static struct buffer *extension_for(struct extensions *extensions, char type)
{
	switch (type) {
	case 'x':
		return &extensions->pax;
	case 'g':
		return &extensions->global;
	case 'L':
		return &extensions->name;
	case 'K':
		return &extensions->link;
	default:
		return NULL;
	}
}

static void begin_contents(struct tar_reader *reader, uint64_t size)
{
	reader->left = size;
	reader->padding = tar_padding(size);
}

static int read_contents(struct tar_reader *reader, uint64_t size, struct buffer *out,
			 struct error *err)
{
	begin_contents(reader, size);
	while (reader->left) {
		struct bytes piece;
		if (next_piece(reader, &piece, err) < 0)
			return -1;
		buffer_add(out, piece);
	}
	return 0;
}

/* Reads up to the next ordinary entry's header, and the size that this states. */
static enum tar_result read_headers(struct tar_reader *reader, struct extensions *extensions,
				    struct tar_header *header, uint64_t *size, struct error *err)
{
	for (;;) {
		enum tar_result found = read_header(reader, header, err);
		if (found == TAR_END && extensions->size > extensions->global.len + TAR_BLOCK)
			return malformed(err, "it ends inside a header");
		if (found != TAR_ENTRY)
			return found;
		uint64_t checksum;
		if (!NUMBER(header->checksum, &checksum) || checksum != tar_checksum(*header) ||
		    !NUMBER(header->size, size))
			return malformed(err, "it is damaged, compressed, or not tar");
		struct buffer *extension = extension_for(extensions, header->type);
		if (!extension)
			return TAR_ENTRY;
		extensions->size += lesser(*size, EXTENSIONS_MAX) + TAR_BLOCK;
		if (extensions->size > EXTENSIONS_MAX)
			return malformed(err, "an extended header is too large");
		if (read_contents(reader, *size, extension, err) < 0)
			return TAR_FAILED;
	}
}

static int read_numbers(const struct tar_header *header, struct tar_entry *entry, struct error *err)
{
	uint64_t seconds;
	if (!NUMBER(header->mode, &entry->mode) || !NUMBER(header->uid, &entry->uid) ||
	    !NUMBER(header->gid, &entry->gid) || !NUMBER(header->modified, &seconds) ||
	    !NUMBER(header->major, &entry->major) || !NUMBER(header->minor, &entry->minor))
		return malformed(err, "a number is malformed");
	entry->mode &= 07777;
	entry->modified = (struct timespec){ (time_t)seconds, 0 };
	return 0;
}

static int read_names(const struct tar_header *header, const struct extensions *extensions,
		      struct tar_entry *entry, struct error *err)
{
	bool is_posix = memcmp(header->magic, "ustar", sizeof(header->magic)) == 0;
	if (is_posix && header->prefix[0])
		text_print(entry->name, "%.155s/%.100s", header->prefix, header->name);
	else
		text_print(entry->name, "%.100s", header->name);
	text_print(entry->link, "%.100s", header->link);
	if (extensions->name.len && !text_copy(entry->name, buffer_text(&extensions->name)))
		return malformed(err, "a name is too long");
	if (extensions->link.len && !text_copy(entry->link, buffer_text(&extensions->link)))
		return malformed(err, "a name is too long");
	return 0;
}

/* Type 0 is from before POSIX, when a slash marked a folder. Type '7' is a contiguous file. */
static int read_type(char type, struct tar_entry *entry, struct error *err)
{
	if (!type || type == '7')
		type = entry->name[strlen(entry->name) - 1] == '/' ? TAR_FOLDER : TAR_FILE;
	if (type < TAR_FILE || type > TAR_FIFO)
		return malformed(err, "%s are not supported",
				 type == 'S' ? "sparse files" : "entries of that type");
	entry->type = (enum tar_type)type;
	if (type != TAR_FILE)
		entry->size = 0;
	return 0;
}

static int describe(const struct tar_header *header, const struct extensions *extensions,
		    struct tar_entry *entry, struct error *err)
{
	if (read_numbers(header, entry, err) < 0)
		return -1;
	if (read_names(header, extensions, entry, err) < 0)
		return -1;
	if (tar_apply_pax(buffer_bytes(&extensions->pax), entry, err) < 0)
		return -1;
	if (!entry->name[0] || entry->uid >= UINT32_MAX || entry->gid >= UINT32_MAX)
		return malformed(err, "an entry has no name, or an owner out of range");
	return read_type(header->type, entry, err);
}

enum tar_result tar_next(struct tar_reader *reader, struct tar_entry *entry, struct error *err)
{
	scoped(extensions) extensions = { 0 };
	struct tar_header header;
	tar_entry_clear(entry);
	enum tar_result found = read_headers(reader, &extensions, &header, &entry->size, err);
	if (found != TAR_ENTRY)
		return found;
	if (describe(&header, &extensions, entry, err) < 0)
		return TAR_FAILED;
	begin_contents(reader, entry->size);
	return TAR_ENTRY;
}

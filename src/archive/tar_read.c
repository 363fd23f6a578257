#include <stdlib.h>

#include "archive/tar_header.h"
#include "base/text.h"

#define EXTENSIONS_MAX MIB(1) /* ahead of one entry */

#define malformed(err, ...) error_set(err, ERR_INVALID, "bad tar archive: " __VA_ARGS__)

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
	reader->left -= piece->len;
	return piece->len ? 0 : malformed(err, "it ends inside a file");
}

struct byte_source tar_contents(struct tar_reader *reader)
{
	return (struct byte_source){ next_piece, reader };
}

/* Some writers end with the last byte of the last file. Returns 0 at any kind of end. */
static int read_header(struct tar_reader *reader, struct tar_header *header, struct error *err)
{
	struct bytes piece;
	while (reader->left)
		if (next_piece(reader, &piece, err) < 0)
			return -1;
	for (; reader->padding; reader->padding -= piece.len) {
		if (take_some(reader, reader->padding, &piece, err) < 0)
			return -1;
		if (!piece.len)
			return 0;
	}
	for (size_t have = 0; have < TAR_BLOCK; have += piece.len) {
		if (take_some(reader, TAR_BLOCK - have, &piece, err) < 0)
			return -1;
		if (!piece.len)
			return have ? malformed(err, "it is not tar, or ends inside a header") : 0;
		memcpy((char *)header + have, piece.at, piece.len);
	}
	return memcmp(header, &(struct tar_header){ 0 }, TAR_BLOCK) != 0;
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

static bool copy_text(char *out, size_t size, struct bytes text)
{
	return text.len < size && text_format(out, size, "%.*s", (int)text.len, text.at) &&
	       strlen(out) == text.len;
}

static bool read_decimal(struct bytes text, uint64_t *number)
{
	char digits[24];
	return copy_text(digits, sizeof(digits), text) && text_to_u64(digits, number) &&
	       *number <= INT64_MAX;
}

static bool read_time(struct bytes text, struct timespec *time)
{
	struct bytes whole;
	uint64_t seconds = 0, nanoseconds = 0;
	char fraction[] = "000000000";
	if (!bytes_split_at(&text, ".", &whole))
		bytes_split(&text, text.len, &whole);
	memcpy(fraction, text.at, lesser(text.len, strlen(fraction)));
	bool before_1970 = whole.len && whole.at[0] == '-';
	if (!before_1970 &&
	    (!read_decimal(whole, &seconds) || !text_to_u64(fraction, &nanoseconds)))
		return false;
	*time = (struct timespec){ (time_t)seconds, (long)nanoseconds };
	return true;
}

static bool has_prefix(struct bytes *text, const char *prefix)
{
	struct bytes rest = *text, start;
	if (!bytes_split(&rest, strlen(prefix), &start) ||
	    !bytes_equal(start, bytes_of_text(prefix)))
		return false;
	*text = rest;
	return true;
}

static bool apply_record(struct bytes key, struct bytes value, struct tar_entry *entry)
{
	if (has_prefix(&key, PAX_ATTRIBUTE))
		tar_add_attribute(entry, key, value);
	else if (bytes_equal(key, bytes_of_text("path")))
		return copy_text(entry->name, sizeof(entry->name), value);
	else if (bytes_equal(key, bytes_of_text("linkpath")))
		return copy_text(entry->link, sizeof(entry->link), value);
	else if (bytes_equal(key, bytes_of_text("size")))
		return read_decimal(value, &entry->size);
	else if (bytes_equal(key, bytes_of_text("uid")))
		return read_decimal(value, &entry->uid);
	else if (bytes_equal(key, bytes_of_text("gid")))
		return read_decimal(value, &entry->gid);
	else if (bytes_equal(key, bytes_of_text("mtime")))
		return read_time(value, &entry->modified);
	return true;
}

/* Each record is "LENGTH KEY=VALUE\n". */
static int apply_pax(struct bytes records, struct tar_entry *entry, struct error *err)
{
	while (records.len) {
		struct bytes digits, record, key;
		uint64_t length;
		if (!bytes_split_at(&records, " ", &digits) || !read_decimal(digits, &length) ||
		    length < digits.len + 2 ||
		    !bytes_split(&records, length - digits.len - 2, &record) ||
		    !has_prefix(&records, "\n") || !bytes_split_at(&record, "=", &key) ||
		    !apply_record(key, record, entry))
			return malformed(err,
					 "an extended header is malformed, or a name too long");
		if (has_prefix(&key, "GNU.sparse."))
			return malformed(err, "sparse files are not supported");
	}
	return 0;
}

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

static struct buffer *extension_for(struct extensions *extensions, char type)
{
	return type == 'x'   ? &extensions->pax
	       : type == 'L' ? &extensions->name
	       : type == 'K' ? &extensions->link
	       : type == 'g' ? &extensions->global
			     : NULL;
}

static int describe(const struct tar_header *header, const struct extensions *extensions,
		    struct tar_entry *entry, struct error *err)
{
	uint64_t seconds;
	bool is_posix = memcmp(header->magic, "ustar", 6) == 0,
	     has_folder = is_posix && header->prefix[0];
	if (!NUMBER(header->mode, &entry->mode) || !NUMBER(header->uid, &entry->uid) ||
	    !NUMBER(header->gid, &entry->gid) || !NUMBER(header->modified, &seconds) ||
	    !NUMBER(header->major, &entry->major) || !NUMBER(header->minor, &entry->minor))
		return malformed(err, "a number is malformed");
	entry->mode &= 07777;
	entry->modified = (struct timespec){ (time_t)seconds, 0 };
	text_print(entry->name, "%.*s%s%.100s", has_folder ? 155 : 0, header->prefix,
		   has_folder ? "/" : "", header->name);
	text_print(entry->link, "%.100s", header->link);
	if ((extensions->name.len && !text_copy(entry->name, buffer_text(&extensions->name))) ||
	    (extensions->link.len && !text_copy(entry->link, buffer_text(&extensions->link))))
		return malformed(err, "a name is too long");
	if (apply_pax(buffer_bytes(&extensions->pax), entry, err) < 0)
		return -1;
	if (!entry->name[0] || entry->uid >= UINT32_MAX || entry->gid >= UINT32_MAX)
		return malformed(err, "an entry has no name, or an owner out of range");

	char type = header->type;
	if (!type || type == '7')
		type = entry->name[strlen(entry->name) - 1] == '/' ? TAR_FOLDER : TAR_FILE;
	if (type < TAR_FILE || type > TAR_FIFO)
		return malformed(err, "%s are not supported",
				 type == 'S' ? "sparse files" : "entries of that type");
	entry->type = (enum tar_type)type;
	entry->size = type == TAR_FILE ? entry->size : 0;
	return 0;
}

int tar_next(struct tar_reader *reader, struct tar_entry *entry, struct error *err)
{
	scoped(extensions) extensions = { 0 };
	struct tar_header header;
	tar_entry_clear(entry);
	for (;;) {
		uint64_t checksum;
		int found = read_header(reader, &header, err);
		if (found <= 0) {
			if (found == 0 && extensions.size > extensions.global.len + TAR_BLOCK)
				return malformed(err, "it ends inside a header");
			return found;
		}
		if (!NUMBER(header.checksum, &checksum) || checksum != tar_checksum(header) ||
		    !NUMBER(header.size, &entry->size))
			return malformed(err, "it is damaged, compressed, or not tar");
		struct buffer *extension = extension_for(&extensions, header.type);
		if (!extension)
			break;
		extensions.size += lesser(entry->size, EXTENSIONS_MAX) + TAR_BLOCK;
		if (extensions.size > EXTENSIONS_MAX)
			return malformed(err, "an extended header is too large");
		reader->padding = tar_padding(entry->size);
		for (reader->left = entry->size; reader->left;) {
			struct bytes piece;
			if (next_piece(reader, &piece, err) < 0)
				return -1;
			buffer_add(extension, piece);
		}
	}
	if (describe(&header, &extensions, entry, err) < 0)
		return -1;
	reader->left = entry->size;
	reader->padding = tar_padding(entry->size);
	return 1;
}

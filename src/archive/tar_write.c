#include <inttypes.h>
#include <stdio.h>

#include "archive/tar_header.h"
#include "base/text.h"

static const uint8_t zeros[2 * TAR_BLOCK];

/* A record's length counts its own digits. */
static void put_record(struct buffer *pax, const char *prefix, const char *key, struct bytes value)
{
	size_t rest = strlen(prefix) + strlen(key) + value.len + strlen(" =\n"), digits = 1;
	while ((size_t)snprintf(NULL, 0, "%zu", rest + digits) > digits)
		digits++;
	buffer_printf(pax, "%zu %s%s=", rest + digits, prefix, key);
	buffer_add(pax, value);
	buffer_add_text(pax, "\n");
}

static void put_number(char *field, size_t size, uint64_t number, const char *key,
		       struct buffer *pax)
{
	char digits[24];
	if (text_format(field, size, "%0*" PRIo64, (int)size - 1, number))
		return;
	memset(field, '0', size - 1);
	text_print(digits, "%" PRIu64, number);
	put_record(pax, "", key, bytes_of_text(digits));
}
#define NUMBER(field, number, key) put_number(field, sizeof(field), number, key, pax)

static void put_name(char field[100], const char *name, const char *key, struct buffer *pax)
{
	memcpy(field, name, strnlen(name, 100));
	if (strlen(name) > 100)
		put_record(pax, "", key, bytes_of_text(name));
}

static struct tar_header header_of(const struct tar_entry *entry, char type, struct buffer *pax)
{
	struct tar_header header = { .type = type, .magic = "ustar", .version = { '0', '0' } };
	char name[TAR_NAME_MAX + 1];
	text_print(name, "%s%s", entry->name, type == TAR_FOLDER ? "/" : "");
	put_name(header.name, name, "path", pax);
	put_name(header.link, entry->link, "linkpath", pax);
	NUMBER(header.mode, entry->mode & 07777, "");
	NUMBER(header.uid, entry->uid, "uid");
	NUMBER(header.gid, entry->gid, "gid");
	NUMBER(header.size, entry->size, "size");
	NUMBER(header.modified, (uint64_t)greater(entry->modified.tv_sec, 0), "mtime");
	NUMBER(header.major, entry->major, "SCHILY.devmajor");
	NUMBER(header.minor, entry->minor, "SCHILY.devminor");
	text_print(header.checksum, "%06" PRIo64, tar_checksum(header));
	header.checksum[7] = ' ';
	return header;
}

static int put_headers(const struct byte_sink *sink, const struct tar_entry *entry,
		       struct error *err)
{
	scoped(buffer) pax = { 0 }, out = { 0 };
	struct tar_header header = header_of(entry, (char)entry->type, &pax);
	struct bytes attributes = buffer_bytes(&entry->attributes), value;
	for (const char *name; tar_next_attribute(&attributes, &name, &value);)
		if (!strchr(name, '='))
			put_record(&pax, PAX_ATTRIBUTE, name, value);
	if (pax.len) {
		struct tar_header extension = header_of(
			&(struct tar_entry){ .name = "PaxHeader", .mode = 0644, .size = pax.len },
			'x', &pax);
		buffer_add(&out, bytes_of(&extension, TAR_BLOCK));
		buffer_add(&out, buffer_bytes(&pax));
		buffer_add(&out, bytes_of(zeros, tar_padding(pax.len)));
	}
	buffer_add(&out, bytes_of(&header, TAR_BLOCK));
	return sink->put(sink->context, buffer_bytes(&out), err);
}

/* A file that grows, as a log does, is cut at the size that it had. */
int tar_put(const struct byte_sink *sink, const struct tar_entry *entry,
	    const struct byte_source *contents, struct error *err)
{
	if (put_headers(sink, entry, err) < 0)
		return -1;
	for (uint64_t left = entry->size; left;) {
		struct bytes piece;
		if (contents->next(contents->context, &piece, err) < 0)
			return -1;
		if (!piece.len)
			return error_set(err, ERR_CONFLICT, "it shrank while it was read");
		piece.len = lesser(piece.len, left);
		left -= piece.len;
		if (sink->put(sink->context, piece, err) < 0)
			return -1;
	}
	size_t padding = tar_padding(entry->size);
	if (!padding)
		return 0;
	return sink->put(sink->context, bytes_of(zeros, padding), err);
}

int tar_put_end(const struct byte_sink *sink, struct error *err)
{
	return sink->put(sink->context, bytes_of(zeros, sizeof(zeros)), err);
}

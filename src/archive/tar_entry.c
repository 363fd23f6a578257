#include <sys/stat.h>

#include "archive/tar_header.h"
#include "base/text.h"

void tar_entry_clear(struct tar_entry *entry)
{
	buffer_clear(&entry->attributes);
}

void tar_add_attribute(struct tar_entry *entry, struct bytes name, struct bytes value)
{
	buffer_add_uint(&entry->attributes, 4, name.len + 1);
	buffer_add(&entry->attributes, name);
	buffer_add_uint(&entry->attributes, 1, 0);
	buffer_add_uint(&entry->attributes, 4, value.len);
	buffer_add(&entry->attributes, value);
}

static bool split_counted(struct bytes *in, struct bytes *field)
{
	uint64_t length;
	if (!bytes_split_uint(in, 4, &length))
		return false;
	return bytes_split(in, length, field);
}

bool tar_next_attribute(struct bytes *attributes, const char **name, struct bytes *value)
{
	struct bytes text;
	if (!split_counted(attributes, &text))
		return false;
	*name = (const char *)text.at;
	return split_counted(attributes, value);
}

unsigned tar_file_type(enum tar_type type)
{
	static const unsigned types[] = { S_IFREG, S_IFREG, S_IFLNK, S_IFCHR,
					  S_IFBLK, S_IFDIR, S_IFIFO };
	return types[type - TAR_FILE];
}

bool tar_name_tidy(char *name)
{
	char *out = name;
	for (const char *at = name + strspn(name, "/"); *at; at += strspn(at, "/")) {
		size_t length = strcspn(at, "/");
		if (length == 2 && text_after(at, ".."))
			return false;
		if (length > 1 || *at != '.') {
			if (out > name)
				*out++ = '/';
			memmove(out, at, length);
			out += length;
		}
		at += length;
	}
	*out = 0;
	return true;
}

uint64_t tar_checksum(struct tar_header header)
{
	memset(header.checksum, ' ', sizeof(header.checksum));
	uint64_t sum = 0;
	for (size_t i = 0; i < sizeof(header); i++)
		sum += ((const uint8_t *)&header)[i];
	return sum;
}

enum tar_type tar_type_of(unsigned mode)
{
	enum tar_type type = TAR_FILE;
	while (type < TAR_FIFO && tar_file_type(type) != (mode & S_IFMT))
		type++;
	return type;
}

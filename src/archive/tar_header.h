/* The header block that tar's reader and writer share (POSIX.1-2017, pax, "ustar Interchange
 * Format"). */
#pragma once

#include "archive/tar.h"

#define PAX_ATTRIBUTE "SCHILY.xattr."

#define malformed(err, ...) error_set(err, ERR_INVALID, "bad tar archive: " __VA_ARGS__)

struct tar_header {
	char name[100], mode[8], uid[8], gid[8], size[12], modified[12], checksum[8];
	char type;
	char link[100], magic[6], version[2], user[32], group[32], major[8], minor[8];
	char prefix[155], unused[12];
};
_Static_assert(sizeof(struct tar_header) == TAR_BLOCK, "a header is one block");

uint64_t tar_checksum(struct tar_header header);

static inline uint64_t tar_padding(uint64_t size)
{
	return -size % TAR_BLOCK;
}

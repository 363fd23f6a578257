/* The disk that libext2fs sees when an image is made on a base. The base is only read. A block that
 * comes to differ from it is written to the output, at the same place. */
#pragma once

#include <ext2fs/ext2fs.h>

#include "base/error.h"
#include "wire/imager_protocol.h"

int delta_open(const char *base, const char *output, struct error *err);
uint64_t delta_base_blocks(void); /* that its file has */
extern io_manager delta_io_manager;

/* Follows the file system, so that the blocks which it frees become holes. */
void delta_watch(ext2_filsys fs);
void delta_end_watch(ext2_filsys fs);

/* Once the file system is closed: finds the next range that differs, after the one in `range`. */
bool delta_next_range(struct block_range *range);

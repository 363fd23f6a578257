/* Grows a file system that mke2fs has packed tight, such as the seed's, to an image's full size.
 * Nothing in it moves, so it goes on sharing its blocks. */
#pragma once

#include <ext2fs/ext2fs.h>

/* The bitmaps must have been read. */
errcode_t grow_to_full_size(ext2_filsys fs);

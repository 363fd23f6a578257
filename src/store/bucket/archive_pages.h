/* Cuts a file into pieces, and writes them back. All of it blocks.
 *
 * A piece is a sequence of runs, which hold the 4 KiB pages that differ from the file's base, or
 * from zeros if it has none. A run is the number of its first page (8 bytes), a count (4 bytes),
 * and either a byte 0, for pages that have become zero, or a byte 1 and the pages. A file's last
 * page is padded with zeros. Where a piece ends depends on contents alone, not on where holes are.
 */
#pragma once

#include "store/bucket/archive.h"

#define ARCHIVE_PAGE KIB(4)
#define PIECE_FULL MIB(4)
#define PIECE_MAX (PIECE_FULL + 2 * ARCHIVE_PAGE)

/* Fills an empty piece from offset `*at` on, and advances that. At the file's end the piece stays
 * empty. */
int pages_cut(const struct archive_file *file, uint64_t *at, struct buffer *piece,
	      struct error *err);

/* Writes a piece into a file that already has its size and its base's contents. */
enum piece_result { PIECE_FAILED = -1, PIECE_MALFORMED, PIECE_WRITTEN };
enum piece_result pages_write(const struct archive_file *file, struct bytes piece,
			      struct error *err);

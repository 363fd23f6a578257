/* What is said to airlock-imager, which turns layers into a disk image inside a cell. Records are
 * framed as fields are. The imager answers once, and may do so early. */
#pragma once

#include "base/macros.h"

#define IMAGER_PROGRAM "airlock-imager"
#define IMAGER_SOCKET "imager.sock" /* in CELL_RUN */
#define IMAGER_OUTPUT "image"
#define IMAGER_RECORD_MAX KIB(256)

#define IMAGE_GIB_MAX 32
#define IMAGE_BYTES_MAX MIB(1024 * IMAGE_GIB_MAX)
#define IMAGE_FILES_MAX 1000000

enum imager_record {
	IMAGER_DATA = 1, /* of a layer: tar, compressed or not. Empty data ends it */
	IMAGER_FINISH = 2,
	IMAGER_DONE = 3,
	IMAGER_FAILED = 4, /* why, as text */
};

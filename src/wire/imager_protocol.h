/* What is said to airlock-imager, which turns layers into a disk image inside a cell. Records are
 * framed as fields are. The daemon sends IMAGER_BEGIN, the layers and IMAGER_FINISH, and may ask
 * questions between two layers. The imager ends with IMAGER_DONE, or at any time with
 * IMAGER_FAILED.
 *
 * With a base, the output holds only the blocks that differ from it. Their ranges come before
 * IMAGER_DONE, in ascending order. */
#pragma once

#include "base/macros.h"

#define IMAGER_PROGRAM "airlock-imager"
#define IMAGER_SOCKET "imager.sock" /* in CELL_RUN */
#define IMAGER_BASE "base"
#define IMAGER_OUTPUT "image"
#define IMAGER_RECORD_MAX KIB(256)

#define IMAGE_GIB_MAX 32
#define IMAGE_BYTES_MAX MIB(1024 * IMAGE_GIB_MAX)
#define IMAGE_BLOCK 4096
#define IMAGE_BLOCKS (IMAGE_BYTES_MAX / IMAGE_BLOCK)
#define IMAGE_FILES_MAX 1000000

enum imager_record {
	IMAGER_DATA = 1, /* of a layer, which is tar. Empty data ends it */
	IMAGER_FINISH = 2,
	IMAGER_DONE = 3,
	IMAGER_FAILED = 4,    /* why, as text */
	IMAGER_BEGIN = 5,     /* KIND, FIRST_NUMBER, HAS_BASE */
	IMAGER_ASK_TYPE = 6,  /* a path, whose links are followed */
	IMAGER_ASK_OWNER = 7, /* as wire/user_spec.h has it */
	IMAGER_ANSWER = 8,    /* a struct imager_answer */
	IMAGER_RANGE = 9,     /* a struct block_range */
};

enum imager_field {
	IF_KIND = 1,
	IF_FIRST_NUMBER = 2, /* what errors call the first layer */
	IF_HAS_BASE = 3,
};

enum layer_kind {
	LAYER_OF_OCI,     /* of a container image, compressed or not */
	LAYER_OF_CHANGES, /* the upper folder of an overlay on the base */
	LAYER_OF_COPIES,  /* files to unpack as a guest would */
	LAYER_KINDS,
};

struct imager_answer {
	uint32_t is_found, type, uid, gid;
};

struct block_range {
	uint32_t first, count, is_hole;
};

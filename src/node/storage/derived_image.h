/* Stores an image that differs from its base in some blocks. It is a reflink of the base, where the
 * file system has them. Its digest is of the base's digest and of all that is changed here, so it
 * takes no read of the whole, and an imager that lies cannot give it another image's. It blocks. */
#pragma once

#include "node/layer_feed.h"

/* Ranges that are in ascending order, and within an image. Zero is none. */
struct block_ranges {
	struct buffer items;
	uint64_t end;   /* of the last */
	uint64_t bytes; /* in those that are not holes */
};
bool block_ranges_add(struct block_ranges *ranges, struct block_range range); /* false if unfit */
void block_ranges_clear(struct block_ranges *ranges);

struct derivation {
	const struct digest *base;
	const char *delta; /* a file that has the ranges' contents, each at its place */
	const struct block_ranges *ranges;
	const char *draft; /* where the image is put together; the caller removes what is left */
};

/* Sets the report's digest and size. */
int derived_image_store(const struct derivation *derivation, struct image_report *report,
			struct error *err);

/* What a node makes an image of, and what it says of the result. */
#pragma once

#include "base/encoding.h"
#include "base/flow.h"

/* The layers of an image, from the lowest: each is tar, compressed or not. */
struct layer_feed {
	size_t count;
	int (*produce)(void *context, size_t index, const struct byte_sink *, struct error *);
	void *context;
};

struct image_report {
	struct digest digest;
	uint64_t size_bytes;
};

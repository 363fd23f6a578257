/* What a node makes an image of, and what it says of the result. */
#pragma once

#include "base/encoding.h"
#include "base/flow.h"
#include "wire/imager_protocol.h"

/* An image while it is made. */
struct image_draft {
	struct byte_sink sink; /* takes the current layer */
	/* Only before the layer's first byte. `question` is IMAGER_ASK_TYPE or IMAGER_ASK_OWNER. */
	int (*ask)(const struct image_draft *, enum imager_record question, const char *subject,
		   struct imager_answer *, struct error *);
};

/* The layers from `first` to before `end`, from the lowest. Each is tar. */
struct layer_feed {
	const struct digest *base; /* an image that this node has, or NULL */
	enum layer_kind kind;
	size_t first, end;
	int (*produce)(void *context, size_t index, const struct image_draft *, struct error *);
	void *context;
};

struct image_report {
	struct digest digest;
	uint64_t size_bytes;
	uint64_t own_bytes; /* those that it does not share with its base */
};

/* Undoes a reply's Content-Encoding, a step at a time. No I/O. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

struct coding;
const struct coding *coding_named(const char *name); /* NULL if it is not supported */

struct decoder;
struct decoder *decoder_new(const struct coding *coding);
void decoder_free(struct decoder *decoder);

struct decoded {
	struct bytes plain; /* valid until the next step */
	bool has_more;      /* take another step, even without input */
	/* How many of the last input bytes may reveal something about text that has yet to come
	 * out. */
	size_t undecoded;
};

/* Moves `in` past what it takes. Broken input is ERR_PRECONDITION. */
int decoder_step(struct decoder *decoder, struct bytes *in, struct decoded *step,
		 struct error *err);
int decoder_finish(const struct decoder *decoder, struct error *err); /* fails if it is cut short */

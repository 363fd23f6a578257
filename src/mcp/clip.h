/* Keeps the start and the end of output of any length, as text for a model. No I/O. */
#pragma once

#include "base/json.h"

/* Zero is the empty clip. */
struct clip {
	struct buffer head, tail;
	uint64_t total;
};

void clip_add(struct clip *clip, struct bytes piece);
json_t *clip_text(const struct clip *clip); /* with a notice where bytes were left out */
void clip_clear(struct clip *clip);

/* A JSON string with `?` for each NUL, and each byte that is not UTF-8. */
json_t *legible_text(struct bytes raw);

/* Prints a guest's text so that it cannot send commands to a terminal, now or when it is read
 * from a file or a pipe later. */
#pragma once

#include <stdio.h>

#include "base/flow.h"

/* Set the first two members, and leave the others zero. */
struct guest_text {
	FILE *stream;
	bool colours_patch;
	bool has_replaced; /* some control character, by `?` */
	bool has_printed;
	bool is_mid_line, is_coloured;
	uint8_t held; /* a byte whose meaning depends on the next; or 0 */
};

struct byte_sink guest_text_sink(struct guest_text *text);
void guest_text_end(struct guest_text *text);

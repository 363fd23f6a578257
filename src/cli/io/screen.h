/* Follows the modes that a guest's program sets on the user's terminal, so that a question can
 * borrow the screen and give it back as it was. No I/O. */
#pragma once

#include "base/bytes.h"

/* Zero is a terminal on which nothing has been shown. */
struct screen {
	uint32_t
		changed_modes; /* a bit for each of the known modes that differs from its default */
	bool is_alternate, reports_keys;
	enum { IN_TEXT, AFTER_ESCAPE, IN_SEQUENCE } state;
	char parameters[64];
	size_t length;
};

void screen_note_output(struct screen *screen, struct bytes output);

/* These give what to write before and after the question. */
void screen_borrow(const struct screen *screen, struct buffer *out);
void screen_give_back(const struct screen *screen, struct buffer *out);

/* A terminal has no third screen, so a question covers some lines of the alternate one. */
static inline bool screen_needs_redraw(const struct screen *screen)
{
	return screen->is_alternate;
}

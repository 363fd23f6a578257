/* Asks the person at the terminal something while a guest's command runs there. Meanwhile the guest
 * neither writes to the terminal nor reads from it, so it cannot cover the question or take the
 * answer. */
#pragma once

#include <termios.h>

#include "cli/io/screen.h"

bool prompt_is_possible(void); /* this process is in the foreground of a terminal */

/* A guest's program that has the whole terminal. */
struct screen_owner {
	struct screen screen;
	void (*redraw)(struct screen_owner *);
};
/* While there is one, a prompt leaves its screen as it found it. NULL ends that. */
void prompt_respect(struct screen_owner *owner);

/* Zero is a closed prompt. */
struct prompt {
	bool is_open, has_borrowed_screen;
	struct screen screen; /* as it was borrowed */
	int terminal;
	struct termios before;
};
bool prompt_open(struct prompt *prompt);
void prompt_clear(struct prompt *prompt);

void prompt_say(const struct prompt *prompt, const char *text);

/* False if no line has been entered in time. The line has no line end. Ctrl-C gives "no". */
bool prompt_read_line(const struct prompt *prompt, int timeout_ms, struct buffer *line);

#include "cli/io/prompt.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/fiber.h"
#include "cli/io/stdio.h"

#define LINE_MAX_BYTES 4096 /* a terminal's own limit */

/* These end a sequence that the guest has left open, and reset colours, the character set and
 * wrapping, with any of which it could disguise the question. */
#define END_SEQUENCE "\030\033\\"
#define MAKE_LEGIBLE "\033[m\033(B\017\033[?7h"

static struct screen_owner *screen_owner;

void prompt_respect(struct screen_owner *owner)
{
	screen_owner = owner;
}

static void borrow_screen(struct prompt *prompt)
{
	scoped(buffer) text = { 0 };
	prompt->screen = screen_owner->screen;
	prompt->has_borrowed_screen = true;
	screen_borrow(&prompt->screen, &text);
	prompt_say(prompt, buffer_text(&text));
}

static void give_screen_back(const struct prompt *prompt)
{
	scoped(buffer) text = { 0 };
	screen_give_back(&prompt->screen, &text);
	prompt_say(prompt, buffer_text(&text));
}

bool prompt_is_possible(void)
{
	return tcgetpgrp(STDERR_FILENO) == getpgrp();
}

bool prompt_open(struct prompt *prompt)
{
	auto_fd int terminal = open("/dev/tty", O_RDWR | O_CLOEXEC);
	if (terminal < 0 || tcgetattr(terminal, &prompt->before) < 0)
		return false;
	stdio_pause();
	prompt->is_open = true;
	prompt->terminal = fd_take(&terminal);

	/* A guest can make the terminal send text, but no line end, so the answer is a whole line.
	 * What has been typed so far was meant for the guest, and is dropped. */
	struct termios modes = prompt->before;
	modes.c_iflag |= ICRNL;
	modes.c_oflag |= OPOST | ONLCR;
	modes.c_lflag |= ICANON | ECHO | ECHOE;
	/* In raw mode Ctrl-C sends no signal, so it ends the line. */
	modes.c_cc[VEOL] = CTRL('c');
	if (tcsetattr(prompt->terminal, TCSAFLUSH, &modes) < 0)
		return false;
	prompt_say(prompt, END_SEQUENCE);
	if (screen_owner)
		borrow_screen(prompt);
	prompt_say(prompt, MAKE_LEGIBLE);
	return true;
}

void prompt_clear(struct prompt *prompt)
{
	if (!prompt->is_open)
		return;
	if (prompt->has_borrowed_screen)
		give_screen_back(prompt);
	tcsetattr(prompt->terminal, TCSAFLUSH, &prompt->before);
	fd_close(&prompt->terminal);
	prompt->is_open = false;
	stdio_resume();
	if (screen_owner && screen_needs_redraw(&prompt->screen))
		screen_owner->redraw(screen_owner);
}

void prompt_say(const struct prompt *prompt, const char *text)
{
	fd_write_all(prompt->terminal, bytes_of_text(text));
}

struct reading {
	int terminal, timeout_ms;
	struct buffer *line;
};

static int read_line(void *arg, struct error *err)
{
	const struct reading *reading = arg;
	if (poll(&(struct pollfd){ reading->terminal, POLLIN }, 1, reading->timeout_ms) != 1)
		return -1;
	struct buffer *line = reading->line;
	ssize_t length = read(reading->terminal, buffer_room(line, LINE_MAX_BYTES), LINE_MAX_BYTES);
	if (length <= 0) {
		poll(NULL, 0,
		     reading->timeout_ms); /* a terminal that has gone is always readable */
		return -1;
	}
	if (line->at[length - 1] == CTRL('c')) {
		fd_write_all(reading->terminal, bytes_of_text("\n"));
		buffer_add_text(line, "no");
	} else {
		buffer_grew(line, (size_t)length - 1);
	}
	return 0;
}

bool prompt_read_line(const struct prompt *prompt, int timeout_ms, struct buffer *line)
{
	buffer_drop(line, SIZE_MAX);
	struct reading reading = { prompt->terminal, timeout_ms, line };
	return fiber_offload(read_line, &reading, &(struct error){ 0 }) == 0;
}

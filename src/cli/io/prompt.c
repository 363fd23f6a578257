#include "cli/io/prompt.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/fiber.h"
#include "cli/io/stdio.h"

#define LINE_MAX_BYTES 4096 /* a terminal's own limit */

/* Ends a sequence that the guest has left open, and resets colours, the character set and wrapping,
 * with any of which it could disguise the question. */
#define MAKE_LEGIBLE "\030\033\\\033[m\033(B\017\033[?7h"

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
	prompt_say(prompt, MAKE_LEGIBLE);
	return true;
}

void prompt_clear(struct prompt *prompt)
{
	if (!prompt->is_open)
		return;
	tcsetattr(prompt->terminal, TCSAFLUSH, &prompt->before);
	fd_close(&prompt->terminal);
	prompt->is_open = false;
	stdio_resume();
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

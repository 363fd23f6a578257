#include "cli/io/build_log.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/text.h"
#include "command/hints.h"

#define ESCAPE_MAX 64

/* The length of the CSI sequence at the start of the text, or 0 if there is no whole one. */
static size_t escape_length(const char *text)
{
	const char *parameters = text_after(text, "\033[");
	if (!parameters)
		return 0;
	const char *final = parameters + strspn(parameters, DIGITS ";?");
	return *final ? (size_t)(final + 1 - text) : 0;
}

/* A build's output must not move the cursor or send commands to the terminal. */
static void sanitise(char *line)
{
	char *out = line;
	const char *at = line;
	while (*at) {
		size_t escape = escape_length(at);
		if (escape) {
			at += escape;
			continue;
		}
		char character = *at++;
		if (character == '\r' && !*at)
			break;
		if (character == '\t' || character == '\r')
			character = ' ';
		*out++ = character;
	}
	*out = 0;
	text_make_printable(line);
}

static void show(const char *log, size_t length)
{
	auto_free char *copy = xformat("%.*s", (int)length, log);
	char *rest = copy;
	while (rest) {
		char *line = strsep(&rest, "\n");
		sanitise(line);
		auto_free char *hinted = text_after(line, "==> ") ? hint_for_cli(line, NULL) : NULL;
		fprintf(stderr, "%s%s", hinted ? hinted : line, rest ? "\n" : "");
	}
}

static size_t unfinished_length(const char *log)
{
	size_t length = strlen(log);
	if (length && log[length - 1] == '\r')
		return 1;
	const char *escape = strrchr(log, '\033');
	if (!escape)
		return 0;
	bool is_open =
		!escape[1] || text_made_of(text_after(escape, "\033["), DIGITS ";?", 0, ESCAPE_MAX);
	return is_open ? strlen(escape) : 0;
}

void build_log_show(struct buffer *held, const char *part, bool is_last)
{
	buffer_add_text(held, part);
	size_t length = held->len - (is_last ? 0 : unfinished_length(buffer_text(held)));
	show(buffer_text(held), length);
	buffer_drop(held, length);
}

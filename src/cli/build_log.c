#include "cli/build_log.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/text.h"
#include "command/hints.h"

#define ESCAPE_MAX 64

/* A command's output may not move the cursor or speak to the terminal. */
static void show(const char *log, size_t length)
{
	auto_free char *copy = xformat("%.*s", (int)length, log);
	for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
		char *out = line;
		for (const char *at = line; *at; at++) {
			size_t colour =
				text_after(at, "\033[") ? 2 + strspn(at + 2, DIGITS ";?") : 0;
			if (colour && at[colour])
				at += colour;
			else if (*at != '\r' || at[1])
				*out++ = (char)(strchr("\t\r", *at) ? ' ' : *at);
		}
		*out = 0;
		text_make_printable(line);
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

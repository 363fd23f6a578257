#include "cli/io/progress.h"

#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "command/print.h"

#define REDRAWN_EVERY 200
#define ERASE_LINE "\r\033[K"

struct progress progress_begin(bool is_wanted)
{
	return (struct progress){ .is_shown = is_wanted && isatty(STDERR_FILENO),
				  .began = now_ms() };
}

static void draw(const struct progress *progress, const char *verb)
{
	fprintf(stderr, ERASE_LINE "%s %s", verb, size_text_of((double)progress->bytes).text);
	if (progress->bytes < progress->total)
		fprintf(stderr, " (%.0f%%)",
			100.0 * (double)progress->bytes / (double)progress->total);
	double seconds = (double)greater(now_ms() - progress->began, 1) / 1000;
	fprintf(stderr, " at %s/s", size_text_of((double)progress->bytes / seconds).text);
}

static void advance(struct progress *progress, size_t bytes)
{
	progress->bytes += bytes;
	if (progress->is_shown && now_ms() - progress->drawn_at >= REDRAWN_EVERY) {
		progress->drawn_at = now_ms();
		draw(progress, "Copying");
	}
}

void progress_end(struct progress *progress, bool is_complete)
{
	progress->total = 0;
	if (progress->is_shown && is_complete)
		draw(progress, "Copied");
	if (progress->is_shown)
		fputs(is_complete ? "\n" : ERASE_LINE, stderr);
}

static int next_counted(void *context, struct bytes *piece, struct error *err)
{
	struct progress *progress = context;
	if (progress->source.next(progress->source.context, piece, err) < 0)
		return -1;
	advance(progress, piece->len);
	return 0;
}

struct byte_source progress_source(struct progress *progress, struct byte_source inner)
{
	progress->source = inner;
	return (struct byte_source){ next_counted, progress };
}

static int put_counted(void *context, struct bytes piece, struct error *err)
{
	struct progress *progress = context;
	advance(progress, piece.len);
	return progress->sink.put(progress->sink.context, piece, err);
}

struct byte_sink progress_sink(struct progress *progress, struct byte_sink inner)
{
	progress->sink = inner;
	return (struct byte_sink){ put_counted, progress };
}

#include "cli/io/progress.h"

#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"

#define REDRAWN_EVERY 200
#define ERASE_LINE "\r\033[K"

struct progress progress_begin(bool is_wanted)
{
	return (struct progress){ .is_shown = is_wanted && isatty(STDERR_FILENO),
				  .began = now_ms() };
}

static void print_size(double bytes)
{
	static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB" };
	size_t unit = 0;
	for (; bytes >= 1024 && unit + 1 < COUNT(units); unit++)
		bytes /= 1024;
	fprintf(stderr, "%.*f %s", unit > 0, bytes, units[unit]);
}

static void draw(const struct progress *progress, const char *verb)
{
	fprintf(stderr, ERASE_LINE "%s ", verb);
	print_size((double)progress->bytes);
	if (progress->bytes < progress->total)
		fprintf(stderr, " (%.0f%%)",
			100.0 * (double)progress->bytes / (double)progress->total);
	fputs(" at ", stderr);
	print_size(1000.0 * (double)progress->bytes /
		   (double)greater(now_ms() - progress->began, 1));
	fputs("/s", stderr);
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

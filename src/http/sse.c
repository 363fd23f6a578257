#include "http/sse.h"

#include <inttypes.h>

void sse_begin(struct buffer *out, const char *type, uint64_t id)
{
	buffer_printf(out, "event: %s\n", type);
	if (id)
		buffer_printf(out, "id: %" PRIu64 "\n", id);
	buffer_add_text(out, "data: ");
}

void sse_end(struct buffer *out)
{
	buffer_add_text(out, "\n\n");
}

bool sse_next(struct bytes *in, struct sse_event *event)
{
	*event = (struct sse_event){ bytes_of("", 0), bytes_of("", 0) };
	struct bytes rest = *in, line, name;
	while (bytes_split_at(&rest, "\n", &line)) {
		if (!line.len) {
			*in = rest;
			return true;
		}
		if (!bytes_split_at(&line, ":", &name))
			continue;
		if (line.len && line.at[0] == ' ')
			bytes_split(&line, 1, NULL);
		if (bytes_equal(name, bytes_of_text("id")))
			event->id = line;
		else if (bytes_equal(name, bytes_of_text("data")))
			event->data = line;
	}
	return false;
}

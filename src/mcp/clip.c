#include "mcp/clip.h"

#include <inttypes.h>

#define END_SIZE KIB(8)
#define CONTINUATIONS_MAX 3

void clip_add(struct clip *clip, struct bytes piece)
{
	struct bytes first;
	clip->total += piece.len;
	size_t room = END_SIZE - clip->head.len;
	if (bytes_split(&piece, lesser(piece.len, room), &first))
		buffer_add(&clip->head, first);
	bytes_split(&piece, piece.len - lesser(piece.len, END_SIZE), NULL);
	buffer_add(&clip->tail, piece);
	buffer_drop(&clip->tail, clip->tail.len - lesser(clip->tail.len, END_SIZE));
}

json_t *clip_text(const struct clip *clip)
{
	struct bytes head = buffer_bytes(&clip->head);
	struct bytes tail = buffer_bytes(&clip->tail);
	bool is_cut = clip->total > head.len + tail.len;
	if (is_cut) {
		head.len = utf8_whole_length(head.at, head.len);
		for (int i = 0; i < CONTINUATIONS_MAX && tail.len && utf8_continues(*tail.at); i++)
			bytes_split(&tail, 1, NULL);
	}
	scoped(buffer) text = { 0 };
	buffer_add(&text, head);
	if (is_cut)
		buffer_printf(&text, "\n[... %" PRIu64 " of %" PRIu64 " bytes left out ...]\n",
			      clip->total - head.len - tail.len, clip->total);
	buffer_add(&text, tail);
	return legible_text(buffer_bytes(&text));
}

void clip_clear(struct clip *clip)
{
	buffer_clear(&clip->head);
	buffer_clear(&clip->tail);
}

json_t *legible_text(struct bytes raw)
{
	scoped(buffer) text = { 0 };
	buffer_add(&text, raw);
	for (size_t i = 0; i < text.len; i++)
		if (!text.at[i])
			text.at[i] = '?';
	return json_text(buffer_text(&text));
}

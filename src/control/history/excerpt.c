#include "control/history/excerpt.h"

#include "wire/fields.h"

#define PIECE_HEAD 16

const struct excerpt_limits command_excerpt = { KIB(32), KIB(32), KIB(32), UINT64_MAX };
const struct excerpt_limits terminal_excerpt = { MIB(1), MIB(7), KIB(256), 10 };

static bool is_output(enum piece_kind kind)
{
	return kind == PIECE_STDOUT || kind == PIECE_STDERR;
}

bool piece_next(struct bytes *pieces, struct piece *piece)
{
	struct field field;
	if (!field_next(pieces, &field))
		return false;
	piece->kind = (enum piece_kind)field.number;
	piece->data = field.value;
	return bytes_split_uint(&piece->data, 8, &piece->at_ms) &&
	       bytes_split_uint(&piece->data, 8, &piece->position);
}

uint64_t piece_end(const struct piece *piece)
{
	return piece->position + (is_output(piece->kind) ? piece->data.len : 0);
}

static void put_piece(struct buffer *out, const struct piece *piece)
{
	field_put_head(out, piece->kind, PIECE_HEAD + piece->data.len);
	buffer_add_uint(out, 8, piece->at_ms);
	buffer_add_uint(out, 8, piece->position);
	buffer_add(out, piece->data);
}

static struct bytes bytes_from(const struct buffer *buffer, size_t offset)
{
	struct bytes rest = buffer_bytes(buffer);
	bytes_split(&rest, offset, NULL);
	return rest;
}

static bool find_last(const struct excerpt *excerpt, struct piece *last)
{
	struct bytes rest = bytes_from(&excerpt->pieces, excerpt->last_at);
	return piece_next(&rest, last);
}

/* Lengthens the last piece, if `next` simply continues it. */
static bool merge(struct excerpt *excerpt, const struct piece *next)
{
	struct piece last;
	if (!find_last(excerpt, &last) || last.kind != next->kind || !is_output(next->kind))
		return false;
	if (piece_end(&last) != next->position || next->position == excerpt->limits->head)
		return false;
	if (next->at_ms - last.at_ms > excerpt->limits->merged_ms)
		return false;
	scoped(buffer) head = { 0 };
	field_put_head(&head, last.kind, PIECE_HEAD + last.data.len + next->data.len);
	memcpy(excerpt->pieces.at + excerpt->last_at, head.at, head.len);
	buffer_add(&excerpt->pieces, next->data);
	return true;
}

static void append(struct excerpt *excerpt, const struct piece *piece)
{
	if (!merge(excerpt, piece)) {
		excerpt->last_at = excerpt->pieces.len;
		put_piece(&excerpt->pieces, piece);
	}
	if (piece->position < excerpt->limits->head)
		excerpt->tail_at = excerpt->pieces.len;
}

static void drop_before(struct piece *piece, uint64_t position)
{
	if (position <= piece->position || !is_output(piece->kind))
		return;
	bytes_split(&piece->data, position - piece->position, NULL);
	piece->position = position;
}

/* Keeps the last `waiting` bytes of the tail. */
static void trim_tail(struct excerpt *excerpt)
{
	uint64_t start = excerpt->position - lesser(excerpt->position, excerpt->limits->waiting);
	scoped(buffer) tail = { 0 };
	buffer_add(&tail, bytes_from(&excerpt->pieces, excerpt->tail_at));
	excerpt->pieces.len = excerpt->last_at = excerpt->tail_at;
	struct bytes rest = buffer_bytes(&tail);
	for (struct piece piece; piece_next(&rest, &piece);) {
		if (piece_end(&piece) <= start && piece.position < start)
			continue;
		drop_before(&piece, start);
		append(excerpt, &piece);
	}
}

/* The tail is trimmed only at twice its length, so that a flood does not copy it for each chunk. */
static bool tail_is_long(const struct excerpt *excerpt)
{
	struct bytes tail = bytes_from(&excerpt->pieces, excerpt->tail_at);
	struct piece first;
	if (!piece_next(&tail, &first))
		return false;
	return excerpt->position - first.position > 2 * excerpt->limits->waiting;
}

/* A gap is never left out, because masking must know where a value may have been cut. */
static bool is_worth_keeping(const struct excerpt *excerpt, const struct piece *piece)
{
	if (is_output(piece->kind))
		return piece->data.len;
	if (piece->kind == PIECE_RESIZE)
		return excerpt->pieces.len < excerpt->limits->head + 2 * excerpt->limits->waiting;
	struct piece last;
	return !find_last(excerpt, &last) || last.kind != PIECE_GAP;
}

void excerpt_add(struct excerpt *excerpt, enum piece_kind kind, uint64_t at_ms, struct bytes data)
{
	const struct excerpt_limits *limits = excerpt->limits;
	struct piece piece = { kind, at_ms, excerpt->position, data };
	if (!is_worth_keeping(excerpt, &piece))
		return;
	if (!is_output(kind)) {
		append(excerpt, &piece);
		return;
	}
	excerpt->position += data.len;
	if (piece.position < limits->head) {
		struct piece in_head = piece;
		in_head.data.len = lesser(data.len, limits->head - piece.position);
		append(excerpt, &in_head);
		drop_before(&piece, piece_end(&in_head));
	}
	drop_before(&piece, excerpt->position - lesser(excerpt->position, limits->waiting));
	if (piece.data.len)
		append(excerpt, &piece);
	if (tail_is_long(excerpt))
		trim_tail(excerpt);
}

void excerpt_clear(struct excerpt *excerpt)
{
	buffer_clear(&excerpt->pieces);
	excerpt->tail_at = excerpt->last_at = 0;
}

void excerpt_parts_clear(struct excerpt_parts *parts)
{
	buffer_clear(&parts->head.pieces);
	buffer_clear(&parts->tail.pieces);
}

static void remember_end(struct stream_end *end, const struct buffer *text)
{
	end->length = lesser(text->len, sizeof(end->bytes));
	memcpy(end->bytes, text->at + text->len - end->length, end->length);
}

/* A value may span pieces and takes, so one stream's data is masked as a whole, behind the bytes
 * that came before it, and then put back. */
static void mask_stream(struct bytes run, enum piece_kind stream, struct stream_end *end,
			const struct masks *masks, unsigned cut_ends)
{
	size_t earlier = end->length;
	scoped(buffer) text = { 0 };
	buffer_add(&text, bytes_of(end->bytes, earlier));
	struct piece piece;
	for (struct bytes rest = run; piece_next(&rest, &piece);)
		if (piece.kind == stream)
			buffer_add(&text, piece.data);
	if (text.len == earlier)
		return;
	remember_end(end, &text);
	masks_apply(masks, &text, cut_ends);
	struct bytes masked = bytes_from(&text, earlier), part;
	for (struct bytes rest = run; piece_next(&rest, &piece);)
		if (piece.kind == stream && bytes_split(&masked, piece.data.len, &part))
			memcpy((uint8_t *)piece.data.at, part.at, part.len);
}

/* Pieces between which nothing is missing. */
struct run {
	struct bytes pieces;
	uint64_t start, end; /* the first is UINT64_MAX after a gap */
};

static struct run split_run(struct bytes *pieces)
{
	struct bytes rest = *pieces;
	struct piece piece = { PIECE_GAP };
	piece_next(&rest, &piece);
	struct run run = {
		.start = piece.kind == PIECE_GAP ? UINT64_MAX : piece.position,
		.end = piece_end(&piece),
	};
	size_t length = pieces->len - rest.len;
	while (piece_next(&rest, &piece) && piece.position == run.end && piece.kind != PIECE_GAP) {
		run.end = piece_end(&piece);
		length = pieces->len - rest.len;
	}
	bytes_split(pieces, length, &run.pieces);
	return run;
}

static void mask_pieces(struct excerpt *excerpt, struct buffer *pieces, const struct masks *masks,
			bool has_ended)
{
	for (struct bytes rest = buffer_bytes(pieces); rest.len;) {
		struct run run = split_run(&rest);
		if (run.start != excerpt->masked_to)
			excerpt->stdout_end.length = excerpt->stderr_end.length = 0;
		excerpt->masked_to = run.end;
		unsigned cut_ends = run.start ? CUT_AT_START : CUT_NOWHERE;
		if (rest.len || !has_ended)
			cut_ends |= CUT_AT_END;
		mask_stream(run.pieces, PIECE_STDOUT, &excerpt->stdout_end, masks, cut_ends);
		mask_stream(run.pieces, PIECE_STDERR, &excerpt->stderr_end, masks, cut_ends);
	}
}

static void fill_part(struct output_part *part, struct bytes pieces)
{
	buffer_add(&part->pieces, pieces);
	part->start = INT64_MAX;
	for (struct piece piece; piece_next(&pieces, &piece);) {
		part->start = lesser(part->start, (int64_t)piece.position);
		part->end = (int64_t)piece_end(&piece);
	}
}

void excerpt_take(struct excerpt *excerpt, const struct masks *masks, bool has_ended,
		  struct excerpt_parts *parts)
{
	if (!excerpt->pieces.len)
		return;
	trim_tail(excerpt);
	scoped(buffer) pieces = excerpt->pieces;
	size_t tail_at = excerpt->tail_at;
	excerpt->pieces = (struct buffer){ 0 };
	excerpt_clear(excerpt);

	if (masks->fragments.count)
		mask_pieces(excerpt, &pieces, masks, has_ended);
	fill_part(&parts->head, bytes_of(pieces.at, tail_at));
	fill_part(&parts->tail, bytes_from(&pieces, tail_at));
}

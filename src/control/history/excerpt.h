/* The start and the end of a process's output, as timed pieces. No I/O.
 *
 * A piece is a field whose number is its kind. Its value is the time since the process began and
 * its position in the output, as 8 bytes each, and then its data. Positions count both streams, so
 * a reader sees from them how much is missing. These are stored, so the form must stay. */
#pragma once

#include "control/history/masks.h"
#include "store/tables/history/step_output.h"

enum piece_kind {
	PIECE_STDOUT = 1,
	PIECE_STDERR = 2,
	PIECE_RESIZE = 3, /* its data is COLUMNSxROWS, and takes no positions */
	PIECE_GAP = 4,    /* the guest has dropped some output before it was read */
};

struct piece {
	enum piece_kind kind;
	uint64_t at_ms, position;
	struct bytes data;
};

bool piece_next(struct bytes *pieces, struct piece *piece);
uint64_t piece_end(const struct piece *piece); /* the position that follows it */

struct excerpt_limits {
	uint64_t head, tail; /* the bytes that are kept of each end */
	uint64_t waiting;    /* of the tail, between two takes */
	uint64_t merged_ms;  /* pieces that are this close in time become one */
};
extern const struct excerpt_limits command_excerpt, terminal_excerpt;

/* The last bytes of a stream that have been masked, as they were. A value may begin in them. */
struct stream_end {
	uint8_t bytes[MASKED_FRAGMENT_MAX];
	size_t length;
};

/* What has come since the last take. Set the first two members. */
struct excerpt {
	const struct excerpt_limits *limits;
	uint64_t position;
	struct buffer pieces;
	size_t tail_at, last_at; /* offsets in `pieces` */
	uint64_t masked_to;      /* the position that these two lead up to */
	struct stream_end stdout_end, stderr_end;
};

void excerpt_add(struct excerpt *excerpt, enum piece_kind kind, uint64_t at_ms, struct bytes data);
void excerpt_clear(struct excerpt *excerpt);

/* Either may be empty. */
struct excerpt_parts {
	struct output_part head, tail;
};
void excerpt_parts_clear(struct excerpt_parts *parts);

/* Moves what has come into empty parts, and masks it. Other fibers run meanwhile. */
void excerpt_take(struct excerpt *excerpt, const struct masks *masks, bool has_ended,
		  struct excerpt_parts *parts);

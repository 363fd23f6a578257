/* Writes the output that a step has kept, as plain bytes or as an asciicast of version 2. */
#pragma once

#include "control/history/excerpt.h"

/* Set the first three members. What is to be sent gathers in `out`. */
struct output_writer {
	const struct step *step;
	bool is_asciicast;
	enum piece_kind only_stream; /* 0 for both */
	struct buffer out;

	uint64_t position, at_ms;
	struct buffer cut_character; /* the start of one, until its end comes */
};

void output_writer_begin(struct output_writer *writer);
void output_writer_add(struct output_writer *writer, struct bytes pieces);
void output_writer_end(struct output_writer *writer);
void output_writer_clear(struct output_writer *writer);

/* Reads a checkpoint's recorded inputs in turn. */
#pragma once

#include "base/lookup.h"
#include "control/sandboxes/recording/inputs.h"

struct input_reader {
	const struct db *db;
	struct record_reader records; /* the reader owns the descriptor */
	struct buffer fields;
	int64_t time_ms; /* of the last input that was read */
};
struct input_reader input_reader_of(const struct db *db); /* without a file yet */
void input_reader_clear(struct input_reader *reader);

/* Its fields last until the next read. */
struct input {
	enum input_kind kind;
	int64_t step, time_ms;
	uint64_t traffic_size;
	struct bytes fields;
};

/* Finds the next input of that kind. */
enum lookup input_reader_next(struct input_reader *reader, enum input_kind kind,
			      struct input *input, struct error *err);

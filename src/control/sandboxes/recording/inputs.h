/* Records what was put into a recorded sandbox, for a replay to repeat. The node keeps the records
 * in a file beside the sandbox's disk (wire/recording.h), and each checkpoint has that file as far
 * as it went. So after a rewind the file again holds just what has led to the present.
 *
 * A record's fields are sealed with the master key. They are stored, so no number here ever changes
 * its meaning. */
#pragma once

#include "node/node.h"
#include "store/tables/sandboxes/sandboxes.h"
#include "wire/fields.h"

#define RECORD_MIB_USUAL 8192
#define RECORD_MIB_MIN 16
#define RECORD_MIB_MAX 1048576

enum input_kind {
	INPUT_ANY = 0,       /* in a search, and never stored */
	INPUT_MARK = 1,      /* SNAPSHOT: that checkpoint was taken here */
	INPUT_COMMAND = 2,   /* STEP, PROCESS, DATA: the command, as JSON */
	INPUT_STDIN = 3,     /* STEP, PROCESS, OUTPUT_BYTES, DATA, CLOSES */
	INPUT_SIGNAL = 4,    /* STEP, PROCESS, OUTPUT_BYTES, SIGNAL, WHOLE_TREE */
	INPUT_RESIZE = 5,    /* STEP, PROCESS, OUTPUT_BYTES, COLUMNS, ROWS */
	INPUT_EXIT = 6,      /* STEP, PROCESS, OUTCOME, EXIT_CODE, and DIGEST if all was seen */
	INPUT_FILE_DATA = 7, /* STEP, DATA: what was sent to the guest's file service */
	INPUT_FILE_END = 8,  /* STEP, OUTCOME */
	INPUT_NOTE = 9,      /* STEP, TEXT: what could not be recorded */
	INPUT_RESTART = 10,  /* STEP */
};

enum input_field {
	IF_STEP = 1,
	IF_SNAPSHOT = 2,
	IF_PROCESS = 3,
	IF_DATA = 4,
	IF_OUTPUT_BYTES = 5, /* that the process had printed by then */
	IF_CLOSES = 6,
	IF_SIGNAL = 7,
	IF_WHOLE_TREE = 8,
	IF_COLUMNS = 9,
	IF_ROWS = 10,
	IF_OUTCOME = 11, /* by its name */
	IF_EXIT_CODE = 12,
	IF_DIGEST = 13,
	IF_TEXT = 14,
};

/* Where one step's records go. With a sandbox that is not recorded, they go nowhere. */
struct input_log {
	const struct db *db;
	struct node *node;
	char sandbox_id[ID_SIZE];
	uint64_t limit;
	int64_t step;
	bool is_cut; /* some of the step's data did not fit, so it gets no more */
};

struct input_log input_log_of(const struct db *db, struct node *node, const struct sandbox *sandbox,
			      int64_t step);

static inline bool input_log_is_on(const struct input_log *log)
{
	return log->limit;
}

/* Adds the step to `fields`. What cannot be recorded becomes a note, and fails nothing. */
void input_log_add(struct input_log *log, enum input_kind kind, struct buffer *fields);
PRINTF(2, 3) void input_log_note(struct input_log *log, const char *format, ...);

void input_seal(const struct db *db, enum input_kind kind, struct bytes fields, struct buffer *out);
int input_unseal(const struct db *db, enum input_kind kind, struct bytes sealed,
		 struct buffer *fields, struct error *err);

/* Sums up each stream of a process's output, to tell whether a replay's is the same. Zero is the
 * digest of nothing. */
struct output_digest {
	uint64_t bytes[2], checksums[2];
};
void output_digest_add(struct output_digest *digest, const struct output_piece *piece);

/* One command's or terminal's step while it is open: its output on the way to the database, and in
 * a recorded sandbox its input. */
#pragma once

#include "base/fiber.h"
#include "control/history/excerpt.h"
#include "control/sandboxes/recording/inputs.h"
#include "control/sandboxes/sandboxes.h"
#include "store/tables/sandboxes/sessions.h"

/* Something else to store in the transaction that begins or ends a step. A command would otherwise
 * pay for two more commits. */
struct companion {
	int (*store)(void *context, struct error *);
	void *context;
};

/* Set `sandboxes`. The step's number is 0 until one has been begun or taken up. */
struct transcript {
	struct sandboxes *sandboxes;
	struct step step;
	struct masks masks;
	struct excerpt excerpt;
	struct excerpt_parts unwritten; /* taken from the excerpt, until that is committed */
	uint64_t last_chunk;
	bool has_ended, is_stored; /* the second, once its end is */
	bool is_dirty;
	struct semaphore storing;

	struct input_log inputs;
	uint64_t input_bytes;
	struct output_digest digest;
	bool has_seen_all; /* of the output, so the digest counts */
};
void transcript_clear(struct transcript *transcript);

/* For a process that is about to be started. `user` and `cwd` of the spec are the ones in force. */
int transcript_begin(struct transcript *transcript, const struct sandbox *sandbox,
		     const struct session *session, const struct process_spec *spec,
		     const struct companion *companion, struct error *err);
/* For a process that a fork or a rollback has brought along. */
int transcript_begin_resumed(struct transcript *transcript, const struct sandbox *sandbox,
			     const struct session *session, struct error *err);
/* For an open step that is in the database. */
void transcript_take_up(struct transcript *transcript, const struct sandbox *sandbox,
			const struct session *session, const struct step *step);

/* Chunks that it has had already are passed over. The end is noted, but not stored. */
void transcript_add(struct transcript *transcript, const struct process_output *output);
void transcript_end(struct transcript *transcript, enum step_outcome outcome, const char *failure);

/* `companion` may be NULL. */
int transcript_store(struct transcript *transcript, const struct companion *companion,
		     struct error *err);

/* Each comes before the guest is told, since the process may end before the guest has answered. */
void transcript_note_input(struct transcript *transcript, const struct process_input *input);
void transcript_note_signal(struct transcript *transcript, int number, bool whole_tree);
void transcript_note_resize(struct transcript *transcript, struct terminal_size size);

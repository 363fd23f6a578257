/* The transcripts of this node's processes. Each gets its output from the process's client, or from
 * a follower while it has none. Open ones are stored every second, so they can be read meanwhile.
 */
#pragma once

#include "control/egress/contexts.h"
#include "control/sessions/steps/transcript.h"

struct transcripts;
struct transcripts *transcripts_new(struct sandboxes *sandboxes, struct egress_contexts *egress);
/* Takes up the steps that an earlier server has left open. */
int transcripts_start(struct transcripts *transcripts, struct error *err);
void transcripts_store_all(struct transcripts *transcripts);

/* Holds one transcript. A client's hold keeps the follower away. Zero is none. */
struct transcript_hold {
	struct transcript *transcript; /* its step's number is 0 if the process has no open step */
	bool is_clients;
};
void transcript_hold_clear(struct transcript_hold *hold);

int transcripts_hold_for_client(struct transcripts *transcripts, const struct session *session,
				struct transcript_hold *hold, struct error *err);
int transcripts_hold(struct transcripts *transcripts, const struct session *session,
		     struct transcript_hold *hold, struct error *err);

/* As transcript_begin, once no checkpoint of an earlier step would show the command. */
int transcripts_begin(struct transcript_hold *hold, const struct sandbox *sandbox,
		      const struct session *session, const struct process_spec *spec,
		      const struct companion *companion, struct error *err);

/* Likewise for transcript_note_input. */
int transcripts_admit_input(struct transcript_hold *hold, const struct process_input *input,
			    struct error *err);

/* For a sandbox that has come up: follows its open steps, and gives a step to each process that it
 * has brought along. This happens in the background. */
void transcripts_review(struct transcripts *transcripts, const char *sandbox_id);
/* For a sandbox whose processes have been replaced or ended: ends their steps. */
void transcripts_interrupt(struct transcripts *transcripts, const char *sandbox_id);

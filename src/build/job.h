/* A build under way: its request, its log, and the sandboxes that it works in. */
#pragma once

#include "build/builds.h"
#include "build/queue.h"
#include "build/sources/bundle.h"
#include "build/syntax/plan.h"
#include "control/sandboxes/build_sandbox.h"
#include "control/sessions/guest_files.h"

/* The sandboxes of a build's stages. */
struct open_stages {
	const struct build_sandbox *busy;  /* the one that a step is changing, or NULL */
	bool (*close_idle)(void *context); /* returns whether any other was open */
	void *context;
};

struct build_job {
	struct build_record record;
	struct builds *owner;
	const struct build_parts *parts;
	struct build_sandbox_spec sandbox_spec;
	struct build_queue *queue;
	struct queue_entry place;
	struct open_stages stages;

	struct build_request request;
	struct plan plan;
	struct bundle *context; /* may be NULL */

	struct strings sandbox_ids; /* of the sandboxes in which commands have run */
	struct buffer log;
	struct waitq changed;
	struct fiber *fiber;
	char why_ended[512]; /* set by a cancellation, a time-out or a bad context */
	bool is_receiving, is_finishing, is_cancelled;
	struct build_job *prev, *next;
};

/* Opens a build sandbox on the given files, and remembers its id for refusals_record. Where
 * room is short, this closes the idle sandboxes of the stages. */
int job_open_sandbox(struct build_job *job, struct build_sandbox *sandbox,
		     const struct cache_entry *from, struct error *err);

/* Opens a sandbox's files as a command of `user` sees them, with whatever is mounted. */
int job_open_files(const struct build_job *job, const struct build_sandbox *sandbox,
		   const char *user, struct file_link *link, struct error *err);

/* Opens a sandbox's files as an image would have them, without mounts. */
int job_open_bare_files(const struct build_job *job, const struct build_sandbox *sandbox,
			struct file_link *link, struct error *err);

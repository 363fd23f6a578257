/* The scratch folder of a build's sandbox, which holds what a RUN mounts. It is on the sandbox's
 * disk but outside its root, so nothing in it can reach an image. Its entries go by plain names. */
#pragma once

#include "build/steps/selection.h"

#define SCRATCH GUEST_MEMORY_FOLDER "/scratch"

struct scratch {
	struct build_job *job;
	const struct build_sandbox *sandbox;
};

int scratch_attach(const struct scratch *scratch, struct error *err); /* at SCRATCH */
int scratch_detach(const struct scratch *scratch, struct error *err);

/* Makes a folder, or a file that holds `text`. */
int scratch_create(const struct scratch *scratch, const struct tar_entry *entry, const char *text,
		   struct error *err);

/* The selection is one file or one folder. */
int scratch_put_selection(const struct scratch *scratch, const char *name,
			  const struct selection *selection, struct error *err);

/* Copies a file or folder of a stage, whose sandbox is opened for it. */
int scratch_put_from_stage(const struct scratch *scratch, const char *name, struct stage *stage,
			   const char *path, struct error *err);

/* Copies an entry of another scratch folder. `room` is reduced by the bytes that have come, and
 * ERR_TOO_LARGE means that it did not suffice. A failure may leave a part of the entry. */
int scratch_fetch(const struct scratch *scratch, const struct scratch *from, const char *name,
		  uint64_t *room, struct error *err);

int scratch_remove(const struct scratch *scratch, const char *name, struct error *err);

/* Resolves the sources of a COPY or an ADD to files: paths and patterns in the context or in
 * another stage, heredocs, downloads, archives and Git repositories. */
#pragma once

#include "build/steps/git_source.h"
#include "build/steps/step.h"

/* One file, or the contents of a folder. */
struct copy_source {
	const struct bundle *bundle;
	const struct bundle_item *file; /* NULL for a folder */
	char *name;                     /* what the file is called in a target folder */
	char *folder;                   /* the folder's path in the bundle */
	bool keeps_owners;
	struct git_source *repository; /* may be NULL; its bundle comes with selection_fetch */
	char *subfolder;               /* of the target, which COPY --parents keeps; may be NULL */
};

struct selection {
	struct copy_source *sources;
	size_t count;
	struct bundle **bundles; /* those that were made for this selection */
	size_t bundle_count;
	struct strings excluded;
	bool keeps_parents;
	size_t dropped_parents;                /* of the word that is being added */
	bool unpacks_files, unpacks_downloads; /* that are archives */
	size_t heredocs_used;
};

void selection_clear(struct selection *selection);

/* `word` is as it was written. A source in another stage needs that stage's sandbox. */
int selection_add(struct selection *selection, struct build_step *step, const char *word,
		  struct error *err);

/* These add the one file or folder that `path`, which is no pattern, names. */
int selection_add_of_context(struct selection *selection, const struct build_step *step,
			     const char *path, struct error *err);
int selection_add_of_stage(struct selection *selection, struct build_job *job, struct stage *stage,
			   const char *path, struct error *err);

/* Fetches the Git repositories, which until then have no bundle. */
int selection_fetch(struct selection *selection, struct error *err);

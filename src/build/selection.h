/* Resolves the sources of a COPY or an ADD to files: paths and patterns in the context or in
 * another stage, heredocs, downloads and archives. */
#pragma once

#include "build/step.h"

/* One file, or the contents of a folder. */
struct copy_source {
	const struct bundle *bundle;
	const struct bundle_item *file; /* NULL for a folder */
	char *name;                     /* what the file is called in a target folder */
	char *folder;                   /* the folder's path in the bundle */
	bool keeps_owners;
};

struct selection {
	struct copy_source *sources;
	size_t count;
	struct bundle **bundles; /* those that were made for this selection */
	size_t bundle_count;
	struct strings excluded;
	size_t heredocs_used;
};

void selection_clear(struct selection *selection);

/* `word` is as it was written. A source in another stage needs that stage's sandbox. */
int selection_add(struct selection *selection, struct step *step, const char *word,
		  struct error *err);

/* `name` is the path that the item gets below a target folder. */
typedef int item_visitor(void *context, const struct copy_source *source,
			 const struct bundle_item *item, const char *name, struct error *);
int selection_visit(const struct selection *selection, item_visitor *visit, void *context,
		    struct error *err);

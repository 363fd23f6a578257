/* What the sources of a COPY or an ADD come to. */
#pragma once

#include "build/step.h"

/* A file, or what is in a folder. */
struct pick {
	const struct bundle *bundle;
	const struct bundle_item *file; /* NULL for a folder */
	char *folder, *name; /* in the bundle; and what a file is called in a target folder */
	bool keeps_owners;
};

struct selection {
	struct pick *picks;
	size_t count;
	struct bundle **bundles; /* that it owns */
	size_t bundle_count;
	struct strings excluded;
	size_t heredocs_used;
};

void selection_clear(struct selection *selection);

/* `word` is as it was written. A source in another stage needs that stage's sandbox. */
int selection_add(struct selection *selection, struct step *step, const char *word,
		  struct error *err);

/* `name` is the item's below the pick's folder, and empty for a file. */
typedef int item_visitor(void *context, const struct pick *pick, const struct bundle_item *item,
			 const char *name, struct error *);
int selection_visit(const struct selection *selection, item_visitor *visit, void *context,
		    struct error *err);

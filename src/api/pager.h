/* Fills one page of a list. Each API reads its own limit and token into a pager, and makes its own
 * reply from the items and from the place of the last one. */
#pragma once

#include "base/json.h"
#include "store/sql/table.h"
#include "store/tables/accounts/accounts.h"

struct pager {
	struct page
		page; /* for the store: its limit is one more than ours, to see if more follows */
	size_t limit, count;
	struct buffer items; /* as JSON text, with commas between them */
	char last_place[ID_SIZE];
	bool has_more;
};

/* Where the items of a stored list come from. */
struct listing {
	int (*fetch)(void *context, const struct page *, struct records *, struct error *);
	/* Leaves `view` NULL for a record that the list leaves out. */
	int (*show)(void *context, const void *record, json_t **view, struct error *);
	void *context;
	/* NULL if a record's place in the list is its id, with which the record begins. */
	const char *(*place_of)(const void *record);
};

/* `after` is the place of the last item on the page before, or "". */
void pager_start(struct pager *pager, size_t limit, const char *after);
void pager_clear(struct pager *pager);

/* Takes the item, and returns false once the page is full. Other fibers run meanwhile. */
bool pager_add(struct pager *pager, const char *place, json_t *item);
/* Fetches batches until the page is full or the list ends. */
int pager_fill(struct pager *pager, const struct listing *listing, struct error *err);
/* For a list in memory, from index `first`. An item's place is the index of the next one. */
void pager_fill_from(struct pager *pager, const json_t *items, uint64_t first);

void pager_write_array(const struct pager *pager, struct buffer *text);

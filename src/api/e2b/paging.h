/* Pages of a list. The token for the next is the digits of the last id shown. */
#pragma once

#include "api/e2b/call.h"
#include "store/sql/table.h"

struct e2b_listing {
	const char *id_prefix;
	int (*fetch)(struct e2b_call *, const struct page *, struct records *, struct error *);
	/* Leaves `view` NULL for a record that is left out. */
	int (*show)(struct e2b_call *, const void *filter, const void *record, json_t **view,
		    struct error *);
	const void *filter;
	bool oldest_first;
	/* NULL if a record's place is its id, with which it begins. */
	const char *(*place_of)(const void *record);
};

int e2b_reply_page(struct e2b_call *call, const struct e2b_listing *listing, struct error *err);

/* For a list that is at hand, which this takes. Its token is a place in it. */
int e2b_reply_slice(struct e2b_call *call, json_t *views, struct error *err);

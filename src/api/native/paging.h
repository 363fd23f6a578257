/* Pages of a collection: `limit` and `cursor` in, `{data, next_cursor}` out. */
#pragma once

#include "api/native/request.h"

struct pager {
	struct page page; /* its limit is one more than the caller's, to see if more follows */
	char prefix[32];
	struct buffer text; /* of the reply so far */
	size_t count;
	char last_id[ID_SIZE];
	bool more;
};

/* A cursor is good only for the collection of that name and owner. */
int pager_init(struct pager *pager, struct request *request, const char *collection,
	       const char *owner, struct error *err);
void pager_clear(struct pager *pager);

/* Takes the item, and returns false once the page is full. It shares the thread. */
bool pager_add(struct pager *pager, const char *id, json_t *item);
int pager_reply(struct pager *pager, struct request *request);

/* For a short list that is held in memory. Without a limit, the reply has all of it. */
int pager_reply_from(struct request *request, const char *collection, const json_t *items,
		     struct error *err);

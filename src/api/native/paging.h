/* The native API's form of a page: `limit` and `cursor` in, `{data, next_cursor}` out. */
#pragma once

#include "api/native/request.h"
#include "api/pager.h"
#include "schema/schema.h"

extern const struct schema page_query_schema;

/* Starts the pager. A cursor is good only for the collection of that name and owner. */
int request_read_page(struct request *request, const char *collection, const char *owner,
		      struct pager *pager, struct error *err);
int reply_page(struct request *request, const struct pager *pager);

/* For records that were fetched with the pager's page, and that begin with their ids. */
int reply_page_of_records(struct request *request, struct pager *pager, const struct records *found,
			  json_t *(*view)(const void *record));

/* For a short list that is held in memory. Without a limit, the reply has all of it. */
int reply_page_of_array(struct request *request, const char *collection, const json_t *items,
			struct error *err);

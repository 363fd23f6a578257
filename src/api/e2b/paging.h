/* E2B's parameters and header for the pages of a list. */
#pragma once

#include "api/e2b/call.h"
#include "api/pager.h"

enum list_order { NEWEST_FIRST, OLDEST_FIRST };

/* The token for the next page is the digits of the last id shown, which has this prefix. */
int e2b_reply_page(struct e2b_call *call, const char *id_prefix, enum list_order order,
		   const struct listing *listing, struct error *err);
/* For the older routes, which have no pages. A list that is too long for one reply is an error. */
int e2b_reply_whole(struct e2b_call *call, const struct listing *listing, struct error *err);
/* Takes the asked page out of a list that is at hand, and adds the header for the next one to the
 * reply. Its token is an index into the list. */
json_t *e2b_slice(struct e2b_call *call, const json_t *views, struct error *err);

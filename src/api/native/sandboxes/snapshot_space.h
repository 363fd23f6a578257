/* What deleting each snapshot on a page of a list would free, here or on all of a cluster's nodes.
 */
#pragma once

#include "api/native/request.h"

/* `request` asks for that page. Returns an object with the bytes of each measured snapshot's id. */
json_t *snapshots_exclusive_bytes(struct request *request, const struct records *snapshots,
				  struct error *err);

/* One request and its reply: validated, given its secrets, and streamed both ways. */
#pragma once

#include "gateway/requests/origin_pool.h"

/* `h1` is the guest's channel again if that is HTTP/1.1, and otherwise NULL. An error before the
 * reply has begun is sent to the guest, so this fails only if a reply was cut short. */
int exchange_run(struct origin_pool *pool, struct channel *guest, struct h1_channel *h1,
		 struct envelope *request);

/* Cuts the open requests that the current policy does not allow, without waiting. */
void exchanges_recheck(void);

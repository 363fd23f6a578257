/* One request and its reply: checked, given its secrets, and streamed both ways. */
#pragma once

#include "gateway/origin_pool.h"

/* `h1` is the guest's channel again, if that is HTTP/1.1. Fails if a reply was cut short. */
int exchange_run(struct origins *origins, struct channel *guest, struct h1_channel *h1,
		 struct envelope *request);

void exchange_refuse_unread(const struct flow *flow, struct channel *guest,
			    const struct error *why);

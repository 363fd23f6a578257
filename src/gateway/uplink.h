/* Connections to the outside. Each is judged for the very address that is dialled, and judged
 * again whenever the policy changes. */
#pragma once

#include "net/stream.h"
#include "policy/verdict.h"

struct uplink {
	struct stream *stream;
	struct destination to;
	struct verdict verdict;
	bool cut; /* by a change of policy; its stream fails from then on */

	uint32_t address;
	bool address_is_own, address_is_names, is_udp;
	struct uplink *prev, *next;
};

/* `verdict` is filled in either case. */
struct uplink *uplink_open_tcp(const struct destination *to, struct verdict *verdict,
			       struct error *err);
struct uplink *uplink_open_udp(const struct destination *to, struct verdict *verdict,
			       struct error *err);
void uplink_close(struct uplink *uplink);
DEFINE_OWNED(uplink, uplink_close);

/* The origin must prove to be the destination; if it does not, that is ERR_PRECONDITION. */
int uplink_secure(struct uplink *uplink, bool offer_http2, struct error *err);

void uplinks_judge_again(void); /* resets those that are no longer allowed, without waiting */

/* Connections to the outside. The policy judges each for the very address that is dialled, and
 * judges it again whenever the policy changes. */
#pragma once

#include "base/id.h"
#include "net/stream.h"
#include "policy/verdict.h"

struct uplink {
	struct stream *stream;
	struct destination to;
	struct verdict verdict;
	bool cut; /* by a change of policy; its stream fails from then on */

	uint32_t address;      /* that was dialled */
	bool address_is_own;   /* it is this machine's */
	bool address_is_bound; /* to the destination's name, by a DNS binding */
	bool is_udp;
	char neighbour_id[ID_SIZE]; /* empty unless it leads to another sandbox */
	struct uplink *prev, *next;
};

/* These fill `verdict` on failure too. */
struct uplink *uplink_open_tcp(const struct destination *to, struct verdict *verdict,
			       struct error *err);
struct uplink *uplink_open_udp(const struct destination *to, struct verdict *verdict,
			       struct error *err);
struct uplink *uplink_open_neighbour(const struct destination *to, struct verdict *verdict,
				     struct error *err);
void uplink_close(struct uplink *uplink);
DEFINE_OWNED(uplink, uplink_close);

/* Starts TLS. An origin that cannot prove to be the destination is ERR_PRECONDITION. */
int uplink_secure(struct uplink *uplink, bool offer_http2, struct error *err);

/* Resets the uplinks that the current policy does not allow, without waiting. */
void uplinks_recheck(void);

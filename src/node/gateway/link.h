/* Keeps a gateway running in a machine's cell, under the owner's latest policy. A gateway that
 * dies, misbehaves or is slow to take a policy is replaced. */
#pragma once

#include "node/cell/vmm_process.h"
#include "node/gateway/config.h"
#include "node/gateway/requests.h"

/* What the gateway links of one node share. */
struct gateways {
	struct cells *cells;
	struct gateway_config config;
	const struct node_owner *owner; /* NULL at first; no gateway is served until it is set */
	struct waitq owner_came;
	bool is_closed; /* the daemon is stopping, and replaces no more gateways */
};

void gateways_attach(struct gateways *gateways, const struct node_owner *owner);
void gateways_close(struct gateways *gateways);

struct gateway_link {
	struct gateways *gateways;
	struct vmm_process *vmm; /* borrowed */
	bool is_supervised;      /* the fiber that serves and replaces gateways runs */
	struct stream *stream;   /* NULL between gateways */
	struct semaphore fetching_policy, writing;
	uint64_t wanted_policy, enforced_policy; /* policies are numbered from 1 */
	unsigned failures;
	struct error last_failure;
	struct flow_counters counters;
	uint64_t counters_heard;
	struct findings *awaited_findings; /* NULL unless a comparison is under way */
	struct gateway_client client;
	struct waitq changed;
};

/* Takes over the cell's gateway, or starts one. `link` and `vmm` must last until the link is
 * closed. */
void gateway_link_open(struct gateway_link *link, struct gateways *gateways,
		       struct vmm_process *vmm);
/* For a VMM that is ending. No gateway starts after this. */
void gateway_link_close(struct gateway_link *link);

void gateway_link_announce_policy(struct gateway_link *link); /* the owner has a new one */
int gateway_link_await_policy(struct gateway_link *link, struct error *err); /* until it holds */

/* False if the gateway does not answer; the counters are then the last that were heard. */
bool gateway_link_count_flows(struct gateway_link *link, struct flow_counters *counters);

/* As compare_traffic in node/node.h. */
int gateway_link_compare(struct gateway_link *link, uint64_t until, struct findings *findings,
			 struct error *err);

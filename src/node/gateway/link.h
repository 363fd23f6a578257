/* Keeps a gateway running in an instance's cell, under the owner's latest policy. A gateway that
 * dies, misbehaves or is slow to take a policy is replaced. */
#pragma once

#include "base/fiber.h"
#include "wire/gateway_protocol.h"

struct instance;

struct gateway_link {
	bool supervised;
	struct stream *stream; /* NULL between gateways */
	struct semaphore asking, writing;
	uint64_t wanted, enforced; /* they count changes of policy */
	unsigned failures;
	struct error failure;
	struct flow_counters counters;
	uint64_t counters_heard;
	int64_t last_report;
	int64_t next_certificate; /* for its rate limit */
	struct waitq changed;
};

void gateway_supervise(struct instance *instance); /* takes over a gateway, or starts one */
int gateway_await(struct instance *instance, struct error *err);   /* until its policy holds */
void gateway_announce(struct instance *instance);                  /* a new policy */
int gateway_enforce(struct instance *instance, struct error *err); /* announces, and awaits */

/* False if the gateway does not answer; the counters are then the last that were heard. */
bool gateway_count(struct instance *instance, struct flow_counters *counters);

/* For an instance that is ending. No gateway starts after this. */
void gateway_let_go(struct instance *instance);

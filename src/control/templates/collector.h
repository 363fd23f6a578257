/* The garbage collector: removes the snapshots and images that nothing refers to. */
#pragma once

#include "control/common/peers.h"
#include "control/templates/images.h"

struct collector;
struct collector *collector_new(struct db *db, struct images *images, struct peers *peers);

/* At least `pause_ms` lie between two collections. A server that does not start its collector
 * leaves the work to a peer. */
int collector_start(struct collector *collector, int64_t pause_ms, struct error *err);

void collector_request(struct collector *collector); /* a collection soon, here or at a peer */
void collector_wake(struct collector *collector);    /* only here */

/* Turns what `control` has to tell its peers into notices. */
#pragma once

#include "base/ticker.h"
#include "cluster/notices.h"
#include "control/common/peers.h"

/* An API server collects its own garbage. A node asks the API servers to remove the records, and
 * hastens `tidying` to drop its own files. */
struct peers *peers_of_api_server(struct notices *notices);
struct peers *peers_of_node(struct notices *notices, struct ticker *tidying);

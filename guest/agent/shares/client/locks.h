/* The kernel's requests about locks, and the record of the locks that the guest holds. A new server
 * knows nothing of them, so they are taken again from that record. */
#pragma once

#include "agent/shares/client/calls.h"

extern const struct operation lock_operation, test_lock_operation;

/* A close gives up its process's locks on the file. This takes the request. */
void serve_flush(struct kernel_request *request);
void locks_release_handle(struct node *node, uint64_t handle);

/* Adds recovery calls. If a lock has gone to somebody else, or the file has changed, the file's
 * handles are lost: what they would write may rest on what is no longer true. */
void locks_reclaim(const struct node *node);

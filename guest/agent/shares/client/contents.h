/* The kernel's requests about open files and their contents. */
#pragma once

#include "agent/shares/client/calls.h"

extern const struct operation read_operation, write_operation, sync_operation, allocate_operation;

/* Each takes the request. */
void begin_open(struct kernel_request *request);
void serve_release(struct kernel_request *request);

bool flags_write(uint32_t open_flags);
struct fuse_open_out open_for_kernel(struct node *node, uint32_t open_flags);

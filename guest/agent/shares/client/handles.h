/* Counts the kernel's open files. The server opens each file once, for all of its handles. */
#pragma once

#include "agent/shares/client/calls.h"

void node_add_open(struct node *node, bool writes);
void node_remove_open(struct node *node, bool writes); /* it may free the node */

/* The low bits of a handle say whether it counts as a writer, and bypasses the page cache. */
enum { HANDLE_WRITES = 1, HANDLE_IS_DIRECT = 2, HANDLE_STEP = 4 };
uint64_t handle_new(void);
bool handle_is_lost(const struct node *node, uint64_t handle);
void node_lose_handles(struct node *node); /* those that are open fail from now on */

/* Fails a call. After ESTALE the kernel looks the name up and tries once more, and by then another
 * guest may have replaced the file again. So that lookup also opens what it finds, which pins it.
 */
void call_fail(const struct call *call, int errnum);
bool call_is_retry(const struct call *call);
void call_pin(const struct call *call, struct node *node);
bool call_has_pinned(const struct call *call, const struct node *node);
void call_end_retry(const struct call *call);
int64_t pins_expire(void); /* returns when it is due */

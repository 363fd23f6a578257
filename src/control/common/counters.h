/* This process's counters for Prometheus. They are totals: none names an organisation, a sandbox
 * or a host. */
#pragma once

#include "node/node.h"
#include "store/tables/sandboxes/operations.h"

void counters_note_operation(const struct operation *ended);
void counters_note_claim(bool found_a_spare);
void counters_note_egress(const struct egress_event *event);

void counters_write_operations(struct buffer *out);
void counters_write_machine(struct buffer *out); /* claims and egress decisions */

/* Whether a sandbox's gateway records its traffic, or answers it from a recording. No I/O.
 *
 * A replay's record has `replay`: {source, snapshot, from, is_live}. It answers from the traffic of
 * that snapshot, starting at that offset. */
#pragma once

#include "store/tables/sandboxes/sandboxes.h"
#include "wire/recording.h"

/* The most bytes that each of a sandbox's two recordings takes; 0 unless it is recorded. */
uint64_t recording_limit(const struct sandbox *sandbox);

struct traffic_terms traffic_terms_of(const struct sandbox *sandbox);

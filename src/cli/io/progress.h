/* Shows on standard error how a transfer goes, if that is a terminal. */
#pragma once

#include "base/flow.h"

struct progress {
	bool is_shown;
	uint64_t bytes, total; /* the second is 0 if it is not known */
	int64_t began, drawn_at;
	struct byte_source source;
	struct byte_sink sink;
};

struct progress progress_begin(bool is_wanted);
void progress_end(struct progress *progress, bool is_complete);

/* These count what passes. */
struct byte_source progress_source(struct progress *progress, struct byte_source inner);
struct byte_sink progress_sink(struct progress *progress, struct byte_sink inner);

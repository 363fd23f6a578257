/* Counts events, and writes numbers in Prometheus's text format. Labels are written as they go
 * between the braces, and come from fixed sets: a series is never forgotten. */
#pragma once

#include "base/bytes.h"

struct metric {
	const char *name, *help;
	enum { COUNTER, GAUGE, HISTOGRAM /* of seconds */ } type;
	struct series *series;
};

PRINTF(3, 4) void metric_add(struct metric *counter, uint64_t amount, const char *labels, ...);
PRINTF(3, 4) void metric_observe(struct metric *histogram, int64_t us, const char *labels, ...);
void metric_write(const struct metric *metric, struct buffer *out);

/* Gauges are read when they are written, and keep no series. */
void gauge_write(const char *name, const char *help, uint64_t value, struct buffer *out);
/* One series for each of `values`, which ends with NULL. */
void gauges_write(const char *name, const char *help, const char *label, const char *const *values,
		  const uint64_t *numbers, struct buffer *out);

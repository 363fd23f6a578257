/* Writes this server's metrics for Prometheus. They are totals: none names an organisation, a
 * sandbox or a host. */
#pragma once

#include "server/parts.h"

void metrics_write_server(const struct parts *parts, const char *role, struct buffer *out);

/* A scrape ends with one of these. */
void metrics_write_machine(const struct parts *parts, struct buffer *out);
void metrics_write_cluster(const struct parts *parts, struct buffer *out);
